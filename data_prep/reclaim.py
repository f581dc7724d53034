"""Frees the disk that earlier versions of a dataset take, as far as their readers allow."""

import contextlib
import fcntl
import os
import re
from pathlib import Path

from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.data.index import SHARD_NAME, Manifest, shards_of
from egoaco_jax.data.versions import Places, archive_path, known_manifests, lease_path, spare_path

from .workspace import Workspace

_WORK_FILE = re.compile(
    r"[0-9a-f]{24}\.(json|shard|rgb|flow)|version-\w+\.(jsonl|lock)|.+\.partial|dataset\.json"
)


def reclaim(folder: Path) -> None:
    """Deletes the shards that only unread earlier versions have, and then the versions that lack one."""
    places = Places(folder)
    latest, *others = places.manifests
    earlier = [manifest for manifest in others if manifest["fingerprint"] != latest["fingerprint"]]
    own, own_names = _sizes(latest), {shard["file"] for shard in shards_of(latest)}
    with contextlib.ExitStack() as claims:
        are_readers_known = _claim(lease_path(folder, None), claims)
        in_use = [
            manifest
            for manifest in earlier
            if not (are_readers_known and _claim(lease_path(folder, manifest["fingerprint"]), claims))
        ]
        kept = {content: size for content, size in _sizes(*in_use).items() if content not in own}
        unneeded = {c: size for c, size in _sizes(*others).items() if c not in own and c not in kept}
        for content, names in places.names.items():
            for name in names.keys() - own_names:
                with contextlib.suppress(FileNotFoundError):
                    if content in kept:
                        (folder / name).replace(spare_path(folder, content))
                    else:
                        (folder / name).unlink()
        for content in unneeded:
            spare_path(folder, content).unlink(missing_ok=True)
        for manifest in earlier:
            if not unneeded.keys().isdisjoint(_sizes(manifest)):
                archive_path(folder, manifest["fingerprint"]).unlink(missing_ok=True)
    if unneeded:
        console.say(f"Deleted {_total(unneeded)} of shards that only earlier versions had.")


def report_kept(folder: Path) -> None:
    latest, *others = known_manifests(folder)
    own = _sizes(latest)
    if kept := {content: size for content, size in _sizes(*others).items() if content not in own}:
        console.say(
            f"Keeping {_total(kept)} of earlier shards for a program that is reading them. "
            "Run this command again after it ends to delete them."
        )


def sweep(workspace: Workspace) -> None:
    """Deletes the work that no version took up. Files that `prepare` did not write are left alone."""
    folder, used = workspace.folder, set()
    for manifest in known_manifests(folder):
        used |= {archive_path(folder, manifest["fingerprint"]), lease_path(folder, manifest["fingerprint"])}
        for shard in shards_of(manifest):
            used |= {folder / shard["file"], spare_path(folder, shard["content"])}
            used.add(workspace.receipt_path(shard["key"]))
    for place, pattern in ((folder, SHARD_NAME), (workspace.work, _WORK_FILE)):
        for path in place.iterdir():
            if pattern.fullmatch(path.name) and path not in used:
                path.unlink(missing_ok=True)


def _claim(lease: Path, claims: contextlib.ExitStack) -> bool:
    """Whether nobody holds the lease. If so, new readers wait until `claims` closes."""
    try:
        # NFS grants an exclusive lock only on a file that is open for writing.
        file = claims.enter_context(lease.open("r+b" if os.access(lease, os.W_OK) else "rb"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _sizes(*manifests: Manifest) -> dict[str, int]:
    return {shard["content"]: shard["bytes"] for manifest in manifests for shard in shards_of(manifest)}


def _total(sizes: dict[str, int]) -> str:
    return tqdm.format_sizeof(sum(sizes.values()), "B")
