"""huggingface_hub itself, against a loopback server that plays a hub and a proxy on a bad day."""

import http.server
import os
import threading
import time

import huggingface_hub
import huggingface_hub.constants
import pytest

import egoaco_jax
from egoaco_jax.store.pretrained import load_pretrained


class Failing(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(407)

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "a" * 40, "ETag": "b" * 40, "Content-Length": "100"}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_HEAD  # It hangs up before the content.

    def log_message(self, *_):
        pass


@pytest.fixture(params=["refusing proxy", "dropped connections"])
def failing_hub(request, tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Failing) as server:
        address = f"127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("https_proxy", f"http://{address}")
        endpoint = f"{'https' if request.param == 'refusing proxy' else 'http'}://{address}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # between retries
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        huggingface_hub.close_session()  # A session reads the proxy's address once.
        yield
        huggingface_hub.close_session()
        server.shutdown()


@pytest.mark.parametrize(
    ("fetch", "message"),
    [
        (lambda: load_pretrained("resnet34"), r"(?s)cannot download timm/resnet34.*proxy.*weights=FILE"),
        (lambda: egoaco_jax.load("hf:kitchen/tiny"), r"(?s)kitchen/tiny is no folder, and cannot be.*proxy"),
    ],
    ids=["backbone", "model"],
)
def test_a_failing_connection_gives_a_message(failing_hub, fetch, message):
    with pytest.raises(egoaco_jax.UserError, match=message) as raised:
        fetch()
    assert not isinstance(raised.value.__cause__, OSError | ValueError)
