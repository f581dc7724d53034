"""The stored format, and `inspect`."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data import records
from egoaco_jax.data.dataset import Clip
from tests.clocks import all_records, clock, prepare_rows, read_clocks, write_video

ROWS = [
    "wide.mp4,1,2,take,cup,train",
    "tall.mp4,,,open,door,train",
    "wide.mp4,0.5,1.5,put,cup,train",
    "wide.mp4,2.5,3,wash,pan,test",
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format")
    write_video(folder / "videos/wide.mp4", seconds=3)
    write_video(folder / "videos/tall.mp4", seconds=0.2, draw=lambda t: clock(t).transpose(1, 0, 2).copy())
    return prepare_rows(folder, ROWS, "--flow", "--shard-frames", 20, "--no-background")


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset.path, tmp_path / "copy")


def test_overlapping_segments_share_their_frames(dataset):
    assert [clip.num_frames for clip in dataset.clips()] == [30, 6, 30, 15]
    assert len(dataset.records["rgb"]) == 45 + 6 + 15
    np.testing.assert_allclose(read_clocks(dataset["train"][0].frames([29, 0, 0])), [1.967, 1, 1])
    assert dataset["train"][1].frames().shape == (6, 64, 32, 3)
    assert dataset["train"][1].flow([0, 5], 3).shape == (2, 64, 32, 6)


@pytest.mark.parametrize("index", [-1, 30])
def test_a_neighbours_frame_cannot_be_read(dataset, index):
    with pytest.raises(IndexError):
        dataset["train"][0].frames([index])


def test_splits_and_vocabulary(dataset):
    assert "test" in dataset and "validation" not in dataset
    with pytest.raises(UserError, match="its splits are train, test"):
        dataset["validation"]
    assert dataset.vocabulary("train").actions == ("open door", "put cup", "take cup")


def test_tfds_reads_the_same_records(dataset):
    import tensorflow_datasets as tfds

    sources = tfds.builder_from_directory(dataset.path).as_data_source()
    assert {name: [bytes(e["jpeg"]) for e in source] for name, source in sources.items()} == all_records(
        dataset
    )


def test_threads_and_pickled_copies_read_the_same(dataset):
    expected = [clip.frames() for clip in dataset["train"]]
    split = pickle.loads(pickle.dumps(dataset["train"]))
    with ThreadPoolExecutor(8) as pool:
        for number, frames in enumerate(pool.map(lambda n: split[n % 3].frames(), range(60))):
            np.testing.assert_array_equal(frames, expected[number % 3])


def test_opening_imports_neither_jax_nor_tfds(dataset):
    script = "import sys, egoaco_jax; egoaco_jax.open_dataset(sys.argv[1])['test'][0].frames()"
    script += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, dataset.path], text=True).split()
    assert "simplejpeg" in modules and not {"jax", "tensorflow_datasets"} & set(modules)


@pytest.mark.slow
def test_open_files_stay_bounded(tmp_path):
    write_video(tmp_path / "videos/a.mp4", seconds=5)
    (clip,) = prepare_rows(tmp_path, ["a.mp4,,,a,b,train"], "--shard-frames", 1)["train"]
    before = len(list(Path("/dev/fd").iterdir()))
    assert len(clip.frames()) == 150
    assert len(list(Path("/dev/fd").iterdir())) - before <= records.MAX_OPEN_SHARDS


def test_the_fingerprint_ignores_location(dataset, copy):
    assert open_dataset(copy).fingerprint == dataset.fingerprint


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / "dataset.json").read_text())
    (copy / "dataset.json").write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(UserError, match=r"format 3.*upgrade"):
        open_dataset(copy)


@pytest.mark.parametrize("harm", ["flip a bit", "truncate", "delete"])
def test_a_damaged_shard_is_named(dataset, copy, egoaco, harm):
    clip = open_dataset(copy)["test"][0]
    shard = copy / dataset.records["rgb"].path_of(clip.entry.rgb_record).rpartition("/")[2]
    content = bytearray(shard.read_bytes())
    content[content.rindex(b"\xff\xd9", 0, 65536) - 9] ^= 1
    shard.unlink()
    if harm != "delete":
        shard.write_bytes(content if harm == "flip a bit" else content[:70_000])
    with pytest.raises(UserError, match=f"clip {clip.id} .*{shard.name}"):
        clip.frames()
    with pytest.raises(SystemExit, match=shard.name):
        egoaco("inspect", copy, "--verify")


def test_inspect_reports_and_draws(copy, egoaco):
    report = egoaco("inspect", copy, "--verify")
    assert "train 3 3 2 6/30/30 0.2/1.0/1.0" in " ".join(report.split())
    assert "cup 67%, door 33%" in report and "Flow: dis, ±20 px" in report
    assert f"All {66 + 2 * (45 + 5 + 14)} records are sound" in report
    assert np.asarray(Image.open(copy / "contact-sheet.jpg")).std() > 50


@pytest.mark.parametrize("size", [(32, 64), (16, 32), (48, 96)])
def test_a_frame_of_another_size_than_its_clip_is_letterboxed(dataset, size):
    tall = dataset["train"][1]
    wide = Clip(dataset, tall.entry._replace(height=size[0], width=size[1]))
    width = size[0] // 2
    middle = slice((size[1] - width) // 2, (size[1] + width) // 2)
    black, rest = (tall.frames([5]), wide.frames([5]), 0), (tall.flow([2], 1), wide.flow([2], 1), 128)
    for original, boxed, border in (black, rest):
        expected = np.full_like(boxed[0], border)
        expected[:, middle] = cv2.resize(original[0], (width, size[0]), interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(boxed[0], expected, atol=1)
