"""Switches a folder to a new version of its dataset. All but `is_published` need the workspace's lock.

The switch is one rename, of the manifest. Readers find the new version's index and shards from then on,
wherever they lie. Settling gives them their documented names, and is taken up again after a kill.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from egoaco_jax.console import logging_left_alone
from egoaco_jax.data import records
from egoaco_jax.data.index import (
    CLIP_INDEX,
    CONTACT_SHEET,
    MANIFEST,
    TFDS_FEATURES,
    TFDS_INFO,
    Manifest,
    checksum,
    latest_manifest,
    sealed,
    shards_of,
    to_json,
)
from egoaco_jax.data.versions import (
    Places,
    archive_path,
    has_size,
    known_manifests,
    lease_path,
    staged_path,
)
from egoaco_jax.files import read_or_empty

from .reclaim import reclaim, sweep
from .workspace import Workspace, commit, content_of

_FILES = (TFDS_INFO, CLIP_INDEX, TFDS_FEATURES)
_DESCRIPTION = f"JPEG frames of first-person video. {CLIP_INDEX} gives each clip's label and records."


def is_published(folder: Path, recipe: str, may_skip: bool) -> bool:
    """Whether the folder holds the whole dataset that `recipe` describes."""
    manifest = latest_manifest(folder)
    return (
        manifest is not None
        and manifest.get("recipe") == recipe
        and (may_skip or not manifest["skipped_videos"])
        and all(_matches(folder / name, manifest, name) for name in _FILES)
        and all(has_size(folder / shard["file"], shard["bytes"]) for shard in shards_of(manifest))
    )


def publish(workspace: Workspace, manifest: Manifest, clip_index: dict[str, Any]) -> None:
    folder = workspace.folder
    files = {CLIP_INDEX: to_json(clip_index), **_tfds_files(manifest)}
    serial = 1 + max((known.get("serial", 0) for known in known_manifests(folder)), default=0)
    manifest = {**manifest, "serial": serial, "checksums": {name: checksum(files[name]) for name in _FILES}}
    for name, content in files.items():
        workspace.write(staged_path(folder, name), content)
    lease_path(folder, manifest["fingerprint"]).touch()
    if (previous := latest_manifest(folder)) and previous["fingerprint"] != manifest["fingerprint"]:
        (folder / CONTACT_SHEET).unlink(missing_ok=True)
    workspace.write(folder / MANIFEST, sealed(manifest))
    settle(workspace)


def settle(workspace: Workspace) -> None:
    """Puts the latest version's files in their places, and makes it ready to be succeeded."""
    folder = workspace.folder
    if not (manifest := latest_manifest(folder)):
        return
    if manifest["format_version"] == 1:
        if all(known["fingerprint"] != manifest["fingerprint"] for known in known_manifests(folder)):
            _archive(workspace, _with_contents(workspace, manifest))
        return
    for name in _FILES:
        staged = staged_path(folder, name)
        if _matches(staged, manifest, name) and not _matches(folder / name, manifest, name):
            # Readers may have locked this one, so it has to stay the same file.
            (shutil.copyfile if name == TFDS_FEATURES else Path.replace)(staged, folder / name)
        staged.unlink(missing_ok=True)
    _name_shards(workspace, manifest)
    reclaim(folder)
    is_archived = read_or_empty(archive_path(folder, manifest["fingerprint"])).startswith(sealed(manifest))
    if not is_archived:  # Only once, since any later work in the folder is its successor's.
        sweep(workspace)
    if _matches(folder / CLIP_INDEX, manifest, CLIP_INDEX):
        _archive(workspace, manifest)


def _matches(path: Path, manifest: Manifest, name: str) -> bool:
    return checksum(read_or_empty(path)) == manifest["checksums"][name]


def _name_shards(workspace: Workspace, manifest: Manifest) -> None:
    places = Places(workspace.folder)
    wanted = {workspace.folder / shard["file"]: shard for shard in shards_of(manifest)}
    for target, shard in wanted.items():
        source = places.find(shard["content"], shard["bytes"])
        if source and source not in wanted:
            source.replace(target)
        elif source and not has_size(target, shard["bytes"]):  # Copies of a video can fill equal shards.
            with workspace.partial(target.name) as partial:
                commit(shutil.copyfile(source, partial), target)


def _archive(workspace: Workspace, manifest: Manifest) -> None:
    folder, fingerprint = workspace.folder, manifest["fingerprint"]
    content = sealed(manifest) + b"\n" + read_or_empty(folder / CLIP_INDEX)
    if read_or_empty(archive_path(folder, fingerprint)) != content:
        lease_path(folder, fingerprint).touch()
        workspace.write(archive_path(folder, fingerprint), content)


def _with_contents(workspace: Workspace, manifest: Manifest) -> Manifest:
    """Format 1 kept the hashes only in receipts. A shard without one is never reused, and any name does."""
    for stream, shards in manifest["shards"].items():
        for shard in shards:
            receipt = workspace.receipt(shard["key"])
            shard["content"] = content_of(receipt, stream) if receipt else checksum(shard["file"].encode())
    return manifest


@logging_left_alone()
def _tfds_files(manifest: Manifest) -> dict[str, bytes]:
    import tensorflow_datasets as tfds  # Slow to import, and needed only here.

    with tempfile.TemporaryDirectory() as scratch:
        for shard in shards_of(manifest):  # TFDS reads the dataset's name and format from these names.
            Path(scratch, shard["file"]).touch()
        tfds.folder_dataset.write_metadata(
            data_dir=scratch,
            features=tfds.features.FeaturesDict(
                {records.FEATURE: tfds.features.Tensor(shape=(), dtype=np.bytes_)}
            ),
            split_infos=[
                tfds.core.SplitInfo(stream, [s["records"] for s in shards], sum(s["bytes"] for s in shards))
                for stream, shards in manifest["shards"].items()
                if shards
            ],
            version="1.0.0",
            check_data=False,
            description=_DESCRIPTION,
        )
        return {name: Path(scratch, name).read_bytes() for name in (TFDS_INFO, TFDS_FEATURES)}
