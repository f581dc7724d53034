"""gcp-storage-emulator, behind a front that loses requests and answers as a bad network does."""

import collections
import contextlib
import functools
import http.server
import io
import random
import socket
import struct
import threading
import urllib.parse
from pathlib import Path

from gcp_storage_emulator import server, storage
from gcp_storage_emulator.handlers.buckets import create_bucket

NAME, PORT = "bucket", 9023  # Every port is free in a new namespace.
FAULTS = "unavailable", "request lost", "answer lost", "answer cut off"


class _Storage(storage.Storage):
    def _write_config_to_file(self):
        """It would write out every object's description after each change."""


class Emulator(http.server.ThreadingHTTPServer):
    """`fault(request)` names what befalls a request, given its method, address and first bytes."""

    request_queue_size = 128

    def __init__(self):
        self.storage, self.lock = _Storage(use_memory_fs=True), threading.Lock()
        create_bucket(NAME, self.storage)
        self.requests, self.faults, self.fault = [], collections.Counter(), lambda request: None
        super().__init__(("127.0.0.1", PORT), functools.partial(_Front, self.storage))

    def drop(self, share):
        draws = random.Random(0)
        self.fault = lambda request: draws.choice(FAULTS) if draws.random() < share else None

    def files(self, folder=""):
        """The objects below a folder, without asking any client."""
        prefix = f"{folder}/".removeprefix(f"gs://{NAME}/").lstrip("/")
        with self.lock:
            names = [name for name in self.storage.objects.get(NAME, ()) if name.startswith(prefix)]
            return {name.removeprefix(prefix): self.storage.get_file(NAME, name) for name in names}

    def copy_out(self, folder, to):
        for name, content in self.files(folder).items():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            (to / name).write_bytes(content)
        return to

    def handle_error(self, request, client_address):
        """A killed client leaves half a request."""


class _Front(server.RequestHandler):
    error_message_format = "%(message)s"

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {urllib.parse.unquote(self.path)} {body[:400]!r}"
        fault = self.server.fault(request)
        self.server.requests.append(request)
        self.server.faults[fault] += 1
        client, self.rfile, self.wfile = self.wfile, io.BytesIO(body), io.BytesIO()
        if fault in ("unavailable", "forbidden"):
            self.send_error(503 if fault == "unavailable" else 403)
        elif fault != "request lost":
            with self.server.lock:
                self.emulate(body)
        answer = self.wfile.getvalue()
        client.write({"answer lost": b"", "answer cut off": answer[:-1]}.get(fault, answer))
        if fault in ("request lost", "answer lost"):  # a reset, and not an orderly close
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()

    def emulate(self, body):
        if "uploadType=multipart" in self.path:
            # The emulator reads these as e-mail, which would take a last byte \r for a line's end.
            start, _, boundary = body.rpartition(b"\n--")
            self.rfile = io.BytesIO(start + b"\r\n--" + boundary)
            self.headers.replace_header("Content-Length", str(len(body) + 1))
        server.Router(self).handle(self.command)

    do_GET = do_POST = do_PUT = do_DELETE = serve


@contextlib.contextmanager
def running():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "this namespace reaches more than loopback"
    with Emulator() as emulator:
        threading.Thread(target=emulator.serve_forever, daemon=True).start()
        yield emulator
        emulator.shutdown()
