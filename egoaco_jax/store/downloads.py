"""Fetches published weights, and makes sure that a file under their name is theirs."""

import hashlib
import re
import ssl
from http.client import HTTPException
from pathlib import Path

from egoaco_jax.errors import UserError
from egoaco_jax.store.state_dicts import import_torch

_USE_A_FILE = "fetch the file yourself and pass --config.model.weights=FILE"
_HASHED_NAME = re.compile(r"([^/]*-([0-9a-f]+))\.pth$")  # PyTorch's custom: the start of the SHA-256


def download(source: str) -> Path:
    """The cached copy of a Hugging Face model, or of a URL whose name ends in -SHA256_PREFIX.pth."""
    return _from_url(source) if "://" in source else _from_hugging_face(source)


def check_hash(file: Path, source: str) -> None:
    """Only a file with the published name claims to be the published one. Browsers add " (1)" to it."""
    named = _HASHED_NAME.search(source)
    if not (named and file.is_file() and re.fullmatch(rf"{re.escape(named[1])}( ?\(\d+\))?\.pth", file.name)):
        return
    with file.open("rb") as content:
        found = hashlib.file_digest(content, "sha256").hexdigest()
    if not found.startswith(named[2]):
        raise UserError(
            f"{file} has the name of the published weights, but its SHA-256 hash does not start with "
            f"{named[2]}. Delete it and fetch it again or, if these are weights of your own, rename it"
        )


def in_brief(error: Exception) -> str:
    """A time-out has no text, and Hugging Face's own errors have paragraphs."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _from_hugging_face(repository: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # it lets the errors of its HTTP and Xet clients through, which share no base
        raise UserError(
            f"cannot download {repository} from Hugging Face: {in_brief(error)}\n"
            f"Check the connection and the proxy, or {_USE_A_FILE}"
        ) from error


def _from_url(url: str) -> Path:
    hub = import_torch(url).hub
    file = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        ((_, hash_prefix),) = _HASHED_NAME.findall(url)
        try:  # PyTorch writes to a name of its own, checks the hash and only then renames
            hub.download_url_to_file(url, str(file), hash_prefix)
        except (OSError, HTTPException, RuntimeError) as error:
            is_untrusted = isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
            advice = "Its host's certificate is not valid, so" if is_untrusted else "Check the connection, or"
            raise UserError(
                f"cannot download {url}: {error}\n{advice} {_USE_A_FILE}. "
                f"A copy from elsewhere is checked against the hash if it is named {file.name}"
            ) from error
    return file
