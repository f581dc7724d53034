import pytest

from egoaco_jax.data_prep.class_folders import read_folders
from egoaco_jax.data_prep.marks import Choices
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings
from tests.data_prep.tools.helpers import touch


@pytest.fixture
def folders(tmp_path):
    def run(*names, pairs=False):
        segments = read_folders([], touch(tmp_path, *names), FrameSettings(), Choices(pairs=pairs)).segments
        assert all(row.start is None and row.stop is None for row in segments)
        return {row.video: (*row.splits, *row.label) for row in segments}

    return run


def test_a_top_folder_is_a_class(folders, capsys):
    classes = {"train/1.mp4": ("train",), "get in/day 2/1.MOV": ("get in",)}
    assert folders(*classes, "loose.mp4", "train/notes.txt", "train/._1.mp4", ".trash/1.mp4") == classes
    said = capsys.readouterr().err
    assert "no videos: 1." in said and "no class's folder: 1." in said and "--pairs" in said


def test_splits_hold_classes(folders):
    expected = {"Train/Cut/1.mp4": ("train", "cut"), "val/cut/2.mp4": ("validation", "cut")}
    assert folders(*expected) == expected
    with pytest.raises(UserError, match="extra beside its splits"):
        folders("extra/cut/3.mp4")


def test_verbs_hold_nouns(folders):
    expected = {"take/cup/1.mp4": ("take", "cup"), "background/1.mp4": ("background", "background")}
    assert folders(*expected, pairs=True) == expected
    with pytest.raises(UserError, match=r"walk/1.mp4: the noun is empty"):
        folders("walk/1.mp4", pairs=True)


def test_a_folder_above_the_classes_is_refused(folders):
    with pytest.raises(UserError, match="all videos are in clips"):
        folders("clips/take/1.mp4", "clips/put/1.mp4")
