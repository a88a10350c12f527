import os
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import saltrain
from saltrain.cli.main import main
from tests.miniatures import TINY

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before a test imports ONNX Runtime


@pytest.fixture(scope="session", autouse=True)
def private_machine(tmp_path_factory):
    """No test reads or writes the user's own cache or wandb login."""
    home = tmp_path_factory.mktemp("machine")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_", "SALTRAIN_CACHE"))]:
            patch.delenv(name)
        patch.setenv("SALTRAIN_CACHE", str(home / "cache"))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_CONFIG_DIR", str(home / "wandb"))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(scope="session")
def real():
    """A path below $SALTRAIN_DATA. The test is skipped where that is not set."""

    def path(relative):
        if not os.environ.get("SALTRAIN_DATA"):
            pytest.skip("SALTRAIN_DATA is not set")
        found = Path(os.environ["SALTRAIN_DATA"]) / relative
        if not found.exists():
            pytest.skip(f"{found} does not exist")
        return found

    return path


@pytest.fixture(scope="session")
def scenes():
    return saltrain.load_dataset("scenes", limit=8)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    return saltrain.fit(tmp_path_factory.mktemp("tiny") / "run", **TINY)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, check its exit status, and return all that it printed."""

    def run(line, status=0):
        capsys.readouterr()
        returned = main(shlex.split(line))
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run
