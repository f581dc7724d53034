import filelock
import pytest

from tests.training.jobs import Job


@pytest.fixture(scope="session")
def dataset(kitchen_dataset):
    return kitchen_dataset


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
