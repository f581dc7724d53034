import pytest

from egoaco_jax.video import decoder


@pytest.fixture(autouse=True)
def threads_for_tiny_pictures(monkeypatch):
    """Real videos are decoded by threads, which report damage differently."""
    monkeypatch.setattr(decoder, "_PIXELS_A_THREAD", 1)
