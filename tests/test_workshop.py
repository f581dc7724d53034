"""The synthetic workshop is what it says it is."""

import numpy as np
import pytest

import egoaco_jax
from benchmarks import workshop
from benchmarks.workshop import Spell


def test_every_video_is_four_minutes_of_long_actions_with_pauses_between():
    lengths = []
    for spells in map(workshop.schedule, range(6)):
        assert 220 < sum(spell.frames for spell in spells) / 25 < 270
        assert {spell.label for spell in spells[::2]} == {None}
        assert {spell.label for spell in spells[1::2]} == set(workshop.TOOLS)
        lengths += [spell.frames / 25 for spell in spells[1::2]]
    assert 15 <= min(lengths) < 16 and max(lengths) == 120 and len(set(lengths)) > 30


def test_two_classes_differ_in_a_still_by_much_less_than_the_rest():
    def still(label):
        return list(workshop.frames(0, [Spell(label, 30)]))[12].astype(int)

    screw = still("screw")
    changed = {label: (np.abs(still(label) - screw).max(-1) > 25).sum() for label in workshop.TOOLS}
    assert changed.pop("screw") == 0 < changed.pop("chisel") < min(changed.values())


@pytest.mark.slow
def test_prepare_takes_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(workshop, "SPLITS", ("train", "test"))
    monkeypatch.setattr(workshop, "schedule", lambda _: [Spell(None, 5), Spell("saw", 25), Spell(None, 5)])
    table = workshop.render(tmp_path)
    egoaco_jax.prepare(annotations=table, videos=tmp_path, out=tmp_path / "dataset")
    dataset = egoaco_jax.open_dataset(tmp_path / "dataset")
    assert [(clip.action, clip.start, clip.stop) for clip in dataset["test"]] == [("saw", 0.2, 1.2)]
