"""A run whose dataset is prepared again under it."""

import shutil
import signal

import pytest

from egoaco_jax import open_dataset
from egoaco_jax.data_prep import kitchen
from tests.data_prep.folders import prepare_killed


@pytest.mark.slow
def test_a_run_ends_on_the_data_that_it_began_with(job, undisturbed, dataset, tmp_path):
    out, videos = shutil.copytree(dataset, tmp_path / "dataset"), dataset.parent / "videos"
    header, *rows = (videos / "segments.csv").read_text().splitlines()
    flags = ["--annotations", tmp_path / "table.csv", "--videos", videos, "--out", out]
    flags += ["--short-side", kitchen.HEIGHT, "--overwrite"]
    process = job.start({"data.dir": out, "run.workers": 1})
    job.wait_until(process, (job.folder / "run.json").exists)
    process.send_signal(signal.SIGSTOP)  # It has opened the dataset, and its worker has not.
    try:
        for table, limits in ((rows[1:20], (1, 6, 99)), (rows[17:40], (5, 8))):
            (tmp_path / "table.csv").write_text("\n".join([header, *table]).replace("pot", "pan"))
            assert [prepare_killed(limit, *flags) for limit in limits] == [limit < 99 for limit in limits]
    finally:
        process.send_signal(signal.SIGCONT)
    job.finish(process)
    assert len(open_dataset(out).clips()) == 23
    job.assert_same_as(undisturbed)
