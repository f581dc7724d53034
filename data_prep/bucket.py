"""A dataset in a bucket is prepared in a folder on this machine, and the bucket is then made to match it.

The converter only ever measures and renames the shards that it has, so empty stand-ins take their place.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.buckets import BucketPath
from egoaco_jax.data.index import (
    CLIP_INDEX,
    CONTACT_SHEET,
    MANIFEST,
    SHARD_NAME,
    TFDS_FEATURES,
    TFDS_INFO,
    WORK_FOLDER,
    Damaged,
    read_manifest,
)
from egoaco_jax.data.versions import Places, Version, archive_path, spare_path, staged_path
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, check_writable, local_copy
from egoaco_jax.leases import lease

from .convert import Options, convert
from .filling import counted, in_order
from .segments import Annotations
from .workspace import refuse_other_files

_DESCRIPTIONS = (MANIFEST, CLIP_INDEX, TFDS_INFO, TFDS_FEATURES)  # in the order of their uploads
_TRANSFERS = 8  # at once


def convert_anywhere(annotations: Annotations, out: Location, options: Options) -> bool:
    """`convert`, to a folder or a bucket."""
    if not isinstance(out, BucketPath):
        return convert(annotations, Path(out), options)
    if options.part != Options.part:
        raise UserError(f"--part needs a folder that all parts share: prepare there, and copy it to {out}")
    refuse_other_files(out)
    if options.dry_run:
        with tempfile.TemporaryDirectory(dir=local_copy(out)) as scratch:
            return _Mirror(out, Path(scratch)).convert(annotations, options)
    check_writable(out)
    with lease(out, f"another `prepare` is writing to {out}: let it end, or choose another --out") as confirm:
        mirror = _Mirror(out, local_copy(out) / "preparing")
        console.say(f"Preparing {out} in {mirror.folder}.")
        if not mirror.convert(annotations, options):
            return False
        mirror.upload(confirm)
        shutil.rmtree(mirror.folder)
    return True


class _Mirror:
    def __init__(self, bucket: BucketPath, folder: Path) -> None:
        self._bucket, self.folder = bucket, folder
        self._keep_only_finished_work()
        listed = {str(path.relative_to(bucket)): size for path, size in bucket.sizes().items()}
        self._shards = {name: size for name, size in listed.items() if _is_ours(name) and _is_shard(name)}
        others = [name for name in listed if _is_ours(name) and not _is_shard(name)]
        self._others = dict(zip(others, in_order(self._read, others, _TRANSFERS), strict=True))
        for name, content in self._others.items():
            (folder / name).write_bytes(content)
        for name, size in self._shards.items():
            with (folder / name).open("wb") as stand_in:
                stand_in.truncate(size)
        self._contents = self._contents_by_name()

    def _read(self, name: str) -> bytes:
        return (self._bucket / name).read_bytes()

    def _keep_only_finished_work(self) -> None:
        """An attempt that was cut short left shards and receipts. All else is the bucket's to say."""
        work = self.folder / WORK_FOLDER
        work.mkdir(parents=True, exist_ok=True)
        for name, content in self._contents_by_name().items():
            if _holds_frames(self.folder / name):
                (self.folder / name).replace(spare_path(self.folder, content))
        for file in map(self.folder.joinpath, self._names()):
            is_receipt = file.suffix == ".json" and file.stem.isalnum()
            if file.parent != work or not (is_receipt or (file.suffix == ".shard" and _holds_frames(file))):
                file.unlink()

    def _names(self) -> list[str]:
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())

    def _contents_by_name(self) -> dict[str, str]:
        return {
            name: content
            for content, names in Places(self.folder).names.items()
            for name in (*names, str(spare_path(Path(), content)))
        }

    def convert(self, annotations: Annotations, options: Options) -> bool:
        held = []  # A bucket cannot tell who reads it, so its version stays until the next `prepare`.
        with contextlib.suppress(Damaged):
            held.append(Version(self.folder))
        try:
            return convert(annotations, self.folder, options)
        except UserError as error:
            if " disk" in str(error):  # It is this machine's that is full.
                raise UserError(f"{error}. XDG_CACHE_HOME moves that folder") from None
            raise UserError(str(error).replace(str(self.folder), str(self._bucket))) from None

    def upload(self, confirm_lease: Callable[[], None]) -> None:
        """As on a disk, the manifest switches the versions, and readers find each whole at every moment."""
        names = [name for name in self._names() if _is_ours(name)]
        self._upload_shards(filter(_is_shard, names))
        changed = [
            name
            for name in names
            if not _is_shard(name) and (self.folder / name).read_bytes() != self._others.get(name)
        ]
        archive = archive_path(Path(), read_manifest(self.folder)["fingerprint"])
        last = [name for name in (*_DESCRIPTIONS, str(archive)) if name in changed]
        list(in_order(self._send, [name for name in changed if name not in last], _TRANSFERS))
        confirm_lease()
        staged = staged_path(self._bucket, CLIP_INDEX)
        if CLIP_INDEX in changed:
            staged.write_bytes((self.folder / CLIP_INDEX).read_bytes())
        for name in last:
            self._send(name)
        gone = {self._bucket / name for name in {*self._shards, *self._others}.difference(names)}
        list(in_order(BucketPath.unlink, gone | {staged}, _TRANSFERS))

    def _send(self, name: str) -> None:
        (self._bucket / name).upload(self.folder / name)

    def _upload_shards(self, names: Iterable[str]) -> None:
        contents = self._contents | self._contents_by_name()
        sources = {(contents.get(name, name), size): name for name, size in self._shards.items()}
        sizes = {name: (self.folder / name).stat().st_size for name in names}
        new = {name: size for name, size in sizes.items() if self._shards.get(name) != size}

        def place(name: str) -> None:
            if source := sources.get((contents.get(name, name), new[name])):
                (self._bucket / source).copy(self._bucket / name)
            else:
                assert _holds_frames(self.folder / name)
                self._send(name)

        with console.progress("Uploading", sum(new.values()), "B", unit_scale=True) as bar:
            list(counted(in_order(place, new, _TRANSFERS), bar, new.values()))


def _is_ours(name: str) -> bool:
    if Path(name).parent == Path(WORK_FOLDER):
        return Path(name).suffix in (".json", ".jsonl", ".lock", ".shard")
    return name in (*_DESCRIPTIONS, CONTACT_SHEET) or bool(SHARD_NAME.fullmatch(name))


def _is_shard(name: str) -> bool:
    return name.endswith(".shard") or bool(SHARD_NAME.fullmatch(name))


def _holds_frames(path: Path) -> bool:
    """Whether it is a shard, and not a stand-in."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return any(file.read(64))
    return False
