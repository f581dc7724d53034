"""A damaged run or export is named, and the remedy that the message gives works."""

import errno
import json
import shlex
import shutil
import subprocess

import orbax.checkpoint as ocp
import pytest
from etils import epath

import egoaco_jax
from egoaco_jax import UserError
from egoaco_jax.files import write_new
from egoaco_jax.store.checkpoints import Checkpoints
from egoaco_jax.store.models import read_model
from tests.inference.helpers import describe, write_run


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "my run")


def changed(file, change):
    stored = json.loads(file.read_text())
    change(stored)
    file.write_text(json.dumps(stored))


RUN_DAMAGE = {
    "empty": lambda file: file.write_text("{}"),
    "cut off": lambda file: file.write_text(file.read_text()[:100]),
    "a list": lambda file: file.write_text("[]"),
    "missing": lambda file: file.unlink(),
    "an unknown key": lambda file: changed(file, lambda stored: stored["config"]["model"].update(depth=3)),
    "a wrong type": lambda file: changed(file, lambda stored: stored["config"]["data"].update(size="big")),
    "a verb short": lambda file: changed(file, lambda stored: stored["vocabulary"]["verbs"].pop()),
    "another run's": lambda file: file.write_text(json.dumps(describe("model.family=tsn").to_json())),
    "another run's, of the same shapes": lambda file: file.write_text(json.dumps(describe().to_json())),
}


@pytest.mark.parametrize("damage", RUN_DAMAGE)
def test_a_runs_description_is_restored_by_the_command_in_the_message(copy, run, damage):
    RUN_DAMAGE[damage](copy / "run.json")
    with pytest.raises(UserError, match=r"my run/run\.json .*Restore it with: ") as refusal:
        read_model(copy)
    subprocess.run(shlex.split(str(refusal.value).partition("Restore it with: ")[2]), check=True)
    assert read_model(copy)[0].to_json() == read_model(run)[0].to_json()


def zero_4_kb(file):
    content = file.read_bytes()
    file.write_bytes(content[:-9000] + bytes(4096) + content[-9000 + 4096 :])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", zero_4_kb),
        ("model.safetensors", lambda file: file.unlink()),
        ("classes.json", lambda file: changed(file, lambda stored: stored["verbs"].pop())),
        ("classes.json", lambda file: file.write_text("null")),
        ("footage.json", lambda file: file.write_text("{")),
        ("config.json", lambda file: file.unlink()),
        ("config.json", lambda file: changed(file, lambda stored: stored.pop("checksum"))),
    ],
)
def test_a_damaged_export_is_named_and_exporting_again_mends_it(run, tmp_path, name, damage):
    folder = egoaco_jax.export(run, tmp_path / "export").folder
    damage(tmp_path / "export" / name)
    with pytest.raises(UserError, match=f"{name} is (damaged|missing).*--overwrite"):
        read_model(folder)
    egoaco_jax.export(run, folder, overwrite=True)
    assert read_model(folder)[1].keys() == read_model(run)[1].keys()


def test_a_full_disk_leaves_the_earlier_export_whole(run, tmp_path, monkeypatch):
    folder = egoaco_jax.export(run, tmp_path / "export").folder
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    write = type(folder).write_bytes

    def fill_up(path, content):
        if b"format_version" in content:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    other = write_run(tmp_path / "other", describe("model.family=tsn"))
    monkeypatch.setattr(type(folder), "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        egoaco_jax.export(other, folder, overwrite=True)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize("failures", [1, 1000])
@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EIO, "Input/output error"),
        MemoryError(),
        ValueError("FAILED_PRECONDITION: Error reading local file: [OS error 116: ESTALE Stale file handle]"),
        ValueError("UNAVAILABLE: the connection was reset"),
    ],
    ids=repr,
)
def test_a_passing_read_error_sets_no_checkpoint_aside(copy, monkeypatch, error, failures):
    shutil.copytree(copy / "checkpoints/1", copy / "checkpoints/2")
    checkpoints, restore, left = (
        Checkpoints(epath.Path(copy / "checkpoints"), 2),
        ocp.CheckpointManager.restore,
        [failures],
    )

    def flaky(manager, step, **options):
        if step == 2 and left[0]:
            left[0] -= 1
            raise error
        return restore(manager, step, **options)

    monkeypatch.setattr(ocp.CheckpointManager, "restore", flaky)
    if failures > 1:
        with pytest.raises(UserError, match=r"cannot read the checkpoint .*2 .*try again"):
            checkpoints.newest()
        left[0] = 0
    assert checkpoints.newest().step == 2 and not list(copy.glob("damaged*"))


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["delete", "empty", "halve", "zero"])
def test_real_damage_to_any_file_of_a_checkpoint_falls_back_or_does_no_harm(copy, harm):
    first, second = copy / "checkpoints/1", copy / "checkpoints/2"
    steps = set()
    for name in [path.relative_to(first) for path in first.rglob("*") if path.is_file()]:
        shutil.rmtree(second, ignore_errors=True)
        content = (shutil.copytree(first, second) / name).read_bytes()
        (second / name).unlink()
        if harm != "delete":
            harmed = {"empty": b"", "halve": content[: len(content) // 2], "zero": bytes(len(content))}
            (second / name).write_bytes(harmed[harm])
        steps.add(read_model(copy)[0].step)
    assert steps == {1, 2}


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    names = [write_new(epath.Path(tmp_path / "a.csv"), content).name for content in (b"1", b"2", b"1", b"")]
    assert names == ["a.csv", "a-2.csv", "a.csv", "a-3.csv"]
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {
        "a.csv": b"1",
        "a-2.csv": b"2",
        "a-3.csv": b"",
    }
