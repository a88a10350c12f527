import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
import wandb
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

import saltrain
from saltrain.training import dashboards
from tests.miniatures import TINY_OPTIONS, tiny

BLOCK, HEADER = 32768, 7


def records(path):
    """The records of a .wandb file: a LevelDB log of protocol buffers, after a header."""
    data, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pending += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pending)
            pending = b""


@pytest.fixture(autouse=True)
def fresh_client():
    yield
    wandb.teardown()


def test_without_a_login_wandb_records_everything_inside_the_run(tmp_path, cli):
    printed = cli(
        f"fit {TINY_OPTIONS} --val.overlays 2 --data.limit 8 --trainer.max_epochs 2 --logger wandb --out {tmp_path}"
    )
    assert f"wandb sync {tmp_path}/wandb/offline-run-" in printed
    (folder,) = (tmp_path / "wandb").glob("offline-run-*")
    written = list(records(next(folder.glob("*.wandb"))))
    config = {
        item.key: json.loads(item.value_json) for r in written if r.HasField("run") for item in r.run.config.update
    }
    assert config["model"]["backbone"] == "test_resnet" and config["data"]["sigma"] == 10

    logged = {}
    for item in (item for r in written for item in r.history.item):
        logged.setdefault(".".join(item.nested_key) or item.key, []).append(json.loads(item.value_json))
    history = pd.read_csv(tmp_path / "metrics.csv")
    for key in ("train/loss", "val/cc", "val/fn_auc", "val/face/sauc"):
        assert logged[key] == pytest.approx(history[key].tolist())

    table = json.loads((folder / "files" / logged["val/attributes_table.path"][-1]).read_text())
    sauc = pd.DataFrame(table["data"], columns=table["columns"]).set_index("attribute")["sauc"]
    assert sauc["face"] == pytest.approx(history["val/face/sauc"].iloc[-1])
    assert any("wandb/bar" in item.value_json for r in written for item in r.config.update)
    pictures = logged["val/overlays.filenames"][-1]
    assert len(pictures) == 2 and Image.open(folder / "files" / pictures[0]).size == (3 * 320 + 8, 240)
    staged = [entry.local_path for r in written for entry in r.artifact.manifest.contents]
    assert staged and all(path.startswith(str(tmp_path)) for path in staged)


def test_with_a_login_that_the_server_rejects_the_run_goes_on_offline(tmp_path, monkeypatch):
    asked = []

    class Rejecting(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_error(401)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Rejecting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setattr(dashboards, "CONNECT_SECONDS", 5)
        saltrain.fit(tmp_path, **tiny(logger="wandb", trainer={"max_epochs": 1}))
        server.shutdown()
    assert "/graphql" in asked and list((tmp_path / "wandb").glob("offline-run-*/*.wandb"))


def test_tensorboard(tmp_path):
    run = saltrain.fit(tmp_path, **tiny(logger="tensorboard"))
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [e.value for e in events.Scalars("val/cc")] == pytest.approx(
        pd.read_csv(run / "metrics.csv")["val/cc"].tolist()
    )
    assert events.Tags()["images"] == ["val/121"]
