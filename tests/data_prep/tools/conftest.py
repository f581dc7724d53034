import pytest

from tests.data_prep.tools.helpers import touch


@pytest.fixture
def videos(tmp_path):
    return touch(tmp_path / "videos", "a.mp4", "b.mp4", "c.mp4")


@pytest.fixture
def samples(shared_data):
    return shared_data / "annotations"
