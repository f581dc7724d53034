"""What needs no bucket to be tested."""

import threading
from pathlib import Path

import pytest

from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute
from egoaco_jax.uploads import Uploads


@pytest.mark.parametrize("typed", ["gs://b/a", "gs://b/a/", "GS://b//c/../a", Path("gs://b/a")])
def test_a_bucket_is_known_however_it_is_written(typed):
    assert str(absolute(absolute(typed)) / "x") == "gs://b/a/x"


@pytest.mark.parametrize("typed", ["gs://", "gs://..", "s3://b/a", "https://host/a", "/gs/b/a"])
def test_other_places_are_refused(typed):
    with pytest.raises(UserError, match=typed):
        absolute(typed)


def test_uploads_keep_their_order_skip_to_the_newest_and_report_a_failure():
    uploads, done, released = Uploads(), [], threading.Event()
    uploads.submit("slow", released.wait)
    for name, step in [("log", 1), ("checkpoint", 1), ("log", 2), ("checkpoint", 2)]:
        uploads.submit(name, lambda job=(name, step): done.append(job))
    assert not uploads.wait(0) and not done
    released.set()
    assert uploads.wait() and done == [("log", 2), ("checkpoint", 2)]
    uploads.submit("log", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        uploads.wait()
