import filelock
import pytest

from egoaco_jax.data_prep import kitchen
from tests.training.jobs import Job


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """Shared by all of pytest-xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if base.name.startswith("popen-") else base


@pytest.fixture(scope="session")
def dataset(common_folder):
    with filelock.FileLock(common_folder / "kitchen.lock"):
        return kitchen.prepared(common_folder / "kitchen", 32, flow=True)


@pytest.fixture
def job(dataset, tmp_path):
    """Three stages of four steps, with dropout and augmentation, that saves after every step."""
    job = Job(dataset, tmp_path / "run")
    yield job
    job.end_processes()


@pytest.fixture(scope="session")
def undisturbed(dataset, common_folder):
    """The same job, left alone on one device."""
    job = Job(dataset, common_folder / "undisturbed")
    with filelock.FileLock(common_folder / "undisturbed.lock"):
        if job.steps()[-1:] != [12]:
            job.finish(job.start())
    return job
