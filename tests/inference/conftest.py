import pytest

import egoaco_jax
from tests.clocks import prepare_rows, write_video
from tests.inference.helpers import SHORT_SIDE, describe, drifting_colours, write_run

_ROWS = [
    "a.mp4,0,1.2,take,crème,train",
    "a.mp4,1.2,2.5,<b>,pan,test",
    "a.mp4,3,4.1,'=1+1,crème,test",
    "a.mp4,4.5,6,Stir,pan,test",
    "a.mp4,2,3,,,unlabelled",
]


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("kitchen") / "videos" / "a.mp4", 6, 10, drifting_colours)


@pytest.fixture(scope="session")
def dataset(video):
    return prepare_rows(video.parents[1], _ROWS, "--short-side", SHORT_SIDE, "--flow")


@pytest.fixture(scope="session")
def run(tmp_path_factory, dataset):
    """With a normalisation of its own, which every way of using it has to keep."""
    description = describe("model.mean=90,140,60", "model.std=30,45,70", dataset=dataset)
    return write_run(tmp_path_factory.mktemp("run"), description)


@pytest.fixture(scope="session")
def model(run):
    return egoaco_jax.load(run)
