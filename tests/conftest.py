import gc
import importlib.metadata
import os
from pathlib import Path

import filelock
import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The tests' models are so small that compiling them is the cost. Subprocesses inherit these settings.
_XLA_FLAGS = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later ones lack this flag, which halves it.
    _XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _XLA_FLAGS)
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(1 << 30))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
# Downloaded weights stay where they are when `own_cache` moves the rest.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))
os.environ.setdefault("TORCH_HOME", str(_CACHE / "torch"))
gc.set_threshold(100_000)  # as the commands do


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps stored features out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data, which is not part of the repository."""
    folder = Path(os.environ.get("EGOACO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs GTEA and the official annotations: set EGOACO_TEST_DATA")
    return folder


@pytest.fixture
def egoaco(capsys):
    """Runs a command in this process and returns its standard output. A mistake raises SystemExit."""
    from egoaco_jax.main import main

    def run(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run


@pytest.fixture
def tiny_in_int8(monkeypatch):
    """`fast` would leave the tests' small backbones in float32."""
    monkeypatch.setattr("egoaco_jax.store.integer_stages._FEWEST_BYTES", 0)


@pytest.fixture(scope="session")
def faults():
    """Small synthetic tables and videos, each with a trap."""
    return Path(__file__).parent / "faults"


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """Shared by all of pytest-xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if base.name.startswith("popen-") else base


@pytest.fixture(scope="session")
def kitchen_dataset(common_folder):
    from egoaco_jax.data_prep import kitchen

    with filelock.FileLock(common_folder / "kitchen.lock"):
        return kitchen.prepared(common_folder / "kitchen", 32, flow=True)
