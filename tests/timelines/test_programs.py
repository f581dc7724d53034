"""The timeline's ONNX programs, against the blocks that JAX works in."""

import dataclasses
import itertools

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.files import absolute
from egoaco_jax.models.temporal import TemporalSettings
from egoaco_jax.store.exports import write_export
from egoaco_jax.timelines.blocks import unstacked
from egoaco_jax.timelines.decoder import best_path
from egoaco_jax.timelines.descriptors import Describer
from egoaco_jax.timelines.steps import Steps, read_ahead
from egoaco_jax.timelines.tracking import Tracker
from egoaco_jax.video.stored import StoredVideo
from egoaco_jax.vocabulary import Vocabulary
from tests.clocks import write_video
from tests.evaluation.helpers import KITCHEN
from tests.inference.helpers import describe, drifting_colours, random_weights
from tests.inference.test_onnx_export import SCRIPTS, without_jax
from tests.store.onnx.helpers import metadata, runner

# isort: split
from egoaco_jax.timelines.programs import timeline_programs

pytestmark = pytest.mark.slow
SAVE_PICTURES = "np.save(sys.argv[3], list(pictures(cv2.VideoCapture(sys.argv[2]))))"


def with_head(family, vocabulary=KITCHEN):
    description = describe(f"model.family={family}", vocabulary=vocabulary)
    inputs = Describer(description, random_weights(description)).length
    description = dataclasses.replace(description, temporal=TemporalSettings(0.2, inputs, 8, 3, 2, 0.05))
    return description, random_weights(description)


def in_jax(tracker, rgb):
    features = tracker.describer.encoding().push(unstacked({"rgb": rgb}), is_last=True)
    descriptors, _ = zip(*tracker.describer.describing().push(features, is_last=True), strict=True)
    scores, probabilities = zip(*tracker.scoring().push(descriptors, is_last=True), strict=True)
    results = {"descriptors": descriptors, "scores": scores, "probabilities": probabilities}
    return {name: np.array(each) for name, each in results.items()}


@pytest.mark.parametrize(
    ("family", "vocabulary"), [("guided", KITCHEN), ("egoaco", Vocabulary(labels=("pour", "stir")))]
)
def test_any_length_gives_jaxs_descriptors_and_scores(family, vocabulary):
    description, weights = with_head(family, vocabulary)
    programs, tracker = timeline_programs(description, weights), Tracker(description, weights)
    steps, head = runner(programs["steps.onnx"]), runner(programs["timeline.onnx"])
    assert metadata(programs["timeline.onnx"])["decoding"] == {"switch_cost": 0.05, "reach": 7}
    for length in (1, 2, 27):
        rgb = np.random.default_rng(0).integers(0, 256, (length, 1, 64, 64, 3), np.uint8)
        found, expected = steps({"rgb": rgb}), in_jax(tracker, rgb)
        found |= head(found)
        assert list(found) == list(expected)
        for name in found:
            np.testing.assert_allclose(found[name], expected[name], atol=1e-4, rtol=0, strict=True)


def test_the_manuals_script_finds_the_timeline_without_jax(run, tmp_path):
    description, weights = with_head("guided")
    video = write_video(tmp_path / "day.mp4", 14, 10, drifting_colours)
    clip = StoredVideo(video, description.frames, None, None)
    indices = Steps.of(clip, 0.2).indices
    (every,) = read_ahead(clip, np.arange(140), dataclasses.replace(description.views, frames=140))
    every = every["rgb"].swapaxes(0, 1)
    # Centred and amplified, so that the pictures and not the random biases decide.
    descriptors = in_jax(Tracker(description, weights), every[indices])["descriptors"]
    weights["batch_stats/temporal/mean"] = descriptors.mean(0)
    weights["batch_stats/temporal/scale"] = 10 / descriptors.std(0)
    write_export(absolute(tmp_path / "plain"), description, weights, "card")
    folder = egoaco_jax.export(tmp_path / "plain", tmp_path / "model", onnx=True).folder
    printed = without_jax(SCRIPTS["find_timeline.py"] + SAVE_PICTURES, folder, video, tmp_path / "rgb.npy")

    rgb = np.load(tmp_path / "rgb.npy")
    nearest = [np.abs(every - picture.astype(np.int16)).sum((1, 2, 3, 4)).argmin() for picture in rgb]
    assert nearest == indices.tolist()  # ours have been JPEGs, so they are not equal
    labels = best_path(in_jax(Tracker(description, weights), rgb)["scores"], 0.05)
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    spans = [(start, stop) for start, stop in itertools.pairwise(edges) if labels[start]]
    expected = [f"{a / 5:.2f} {b / 5:.2f} {KITCHEN.actions[labels[a] - 1]}" for a, b in spans]
    assert len(expected) > 3 and printed.splitlines() == expected

    egoaco_jax.export(run, folder, overwrite=True, onnx=True)  # a model without a head
    assert [file.name for file in folder.glob("*.onnx")] == ["model.onnx"]
