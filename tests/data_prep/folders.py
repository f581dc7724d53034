"""Small datasets made from the tables and videos in tests/faults, and ways to compare them."""

import subprocess
import sys
from pathlib import Path

from egoaco_jax import open_dataset
from egoaco_jax.data import records
from egoaco_jax.data_prep.preparation import prepare
from tests.clocks import all_records

FAULTS = Path(__file__).parents[1] / "faults"
SMALL = {"videos": FAULTS / "videos", "short_side": 16, "fps": 2, "shard_frames": 20, "workers": 1}
HEADER = "video,start,stop,verb,noun"

_KILLER = """
import itertools, os, signal, sys
from egoaco_jax.main import main
steps, limit, folder = itertools.count(), int(sys.argv[1]), sys.argv[sys.argv.index("--out") + 1]

def kill_at_limit(event, arguments):
    is_change = event in ("os.rename", "os.remove") and str(arguments[0]).startswith(folder)
    if is_change and os.path.exists(arguments[0]) and next(steps) == limit:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_at_limit)
main(["prepare", "csv", *sys.argv[2:]])
"""


def rows_of(name):
    return (FAULTS / f"{name}.csv").read_text().splitlines()[1:]


def small(out, table, header=HEADER, **arguments):
    """Prepares rows, a file, or a table of tests/faults. Returns the fingerprint, and leaves nothing open."""
    table = write_table(out, table, header) if isinstance(table, list) else table
    path = FAULTS / f"{table}.csv" if isinstance(table, str) else table
    return prepare(annotations=path, out=out, **SMALL | arguments).fingerprint


def write_table(out, rows, header=HEADER):
    out.with_suffix(".csv").write_text("\n".join([header, *rows]) + "\n")
    return out.with_suffix(".csv")


def prepare_killed(limit, *flags):
    """Kills a real `prepare` before one of its renames and deletions. False if it had too few of them."""
    words = [sys.executable, "-c", _KILLER, str(limit), *map(str, flags)]
    done = subprocess.run(words, cwd=FAULTS.parents[1], capture_output=True, text=True, check=False)
    assert done.returncode in (0, -9), done.stderr
    return done.returncode != 0


def everything(dataset):
    """All that a reader sees, with every shard opened anew."""
    records.close_shards()
    return {name: [clip.entry for clip in split] for name, split in dataset.items()}, all_records(dataset)


def videos_in(out, split):
    return {clip.video for clip in open_dataset(out).get(split, ())}


def shard_files(out):
    statuses = {path: path.stat() for path in out.glob("*.array_record-*")}
    return {path.name: (s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for path, s in statuses.items()}


def shard_bytes(out):
    return sum(path.stat().st_size for kind in ("*.array_record-*", "*.shard") for path in out.rglob(kind))


def assert_tfds_agrees(out):
    import tensorflow_datasets as tfds

    sources = tfds.builder_from_directory(out).as_data_source()
    expected = {name: jpegs for name, jpegs in all_records(open_dataset(out)).items() if jpegs}
    assert {name: [bytes(e["jpeg"]) for e in source] for name, source in sources.items()} == expected
