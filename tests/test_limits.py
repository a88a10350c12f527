"""The largest pictures that people bring work, and larger input is refused from its header."""

import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image

from saltrain.gaze.images import image_shape

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
from saltrain.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def png_claiming(path, width, height):
    Image.new("RGB", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def matlab(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("map", (30_000, 40_000), "f8", chunks=True)


HUGE = {
    "145.png": lambda path: png_claiming(path, 20_000, 15_000),
    "145.PNG": lambda path: png_claiming(path, 200_000, 150_000),
    "145.npy": lambda path: np.lib.format.open_memmap(path, "w+", np.float32, (30_000, 40_000)),  # a sparse file
    "145.mat": matlab,
}


@pytest.mark.parametrize("name", HUGE)
def test_larger_input_is_refused_under_a_memory_cap(tmp_path, name):
    (folder := tmp_path / "in").mkdir()
    HUGE[name](folder / name)
    line = f"predict center {folder}" if name.endswith("png") else f"evaluate maps:{folder} --data.limit 1 --metrics cc"
    command = [sys.executable, "-c", CAPPED, *line.split(), "--out", tmp_path / "out"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert refused.returncode == 2 and name in refused.stderr and "250 megapixels" in refused.stderr, refused.stderr


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_within_the_limit(tmp_path):
    png_claiming(tmp_path / "a.png", 16_320, 12_240)
    assert image_shape(tmp_path / "a.png") == (12_240, 16_320)


def test_a_50_megapixel_photo_on_its_side_gets_an_upright_map(tmp_path, cli):
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it clockwise
    photo = Image.new("RGB", (8160, 6120), "grey")
    photo.paste("red", (1000, 1000, 1500, 1500))
    photo.save(tmp_path / "photo.jpg", exif=exif)
    cli(f"predict signature {tmp_path / 'photo.jpg'} --out {tmp_path / 'out'}")
    values = np.asarray(Image.open(tmp_path / "out/photo.png"))
    assert values.shape == (8160, 6120)
    assert np.unravel_index(values.argmax(), values.shape) == pytest.approx((1250, 6120 - 1250), abs=300)
