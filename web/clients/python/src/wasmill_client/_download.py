"""Copies files and trees from a grid. Small neighbours travel together in tar archives, and large files each alone."""

import errno
import io
import itertools
import tarfile
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from . import _paths
from ._reading import chunks
from ._transport import Transport, new_key
from ._trees import ARCHIVES, PIECE_BYTES, SMALL_BYTES, Copy, Watcher, batches, created, entries, is_same
from .errors import InvalidError, WasmillError
from .models import Created, Entry
from .operations import Operations

# Room for a batch with its headers, unless the tree has grown since it was listed.
_ARCHIVE_BYTES = 4 * PIECE_BYTES


class _Item(NamedTuple):
    entry: Entry
    local: Path
    after: str | None = None
    """What comes before it in the listing."""


def download(transport: Transport, path: str, local: Path, overwrite: bool, watch: Watcher | None) -> Created:
    api = Operations(transport)
    top = api.stat(path)
    is_into, base, after = top["kind"] == "file" and local.is_dir(), top["path"], None
    items = [_Item(top, _beneath(local, base.split("/")[-1:]) if is_into else local)]
    for entry in entries(api, base, True) if top["kind"] == "folder" else ():
        items.append(_Item(entry, _beneath(local, _paths.within(base, entry["path"])), after))
        after = entry["path"]
    # All is looked at before anything is written.
    files = [(it, _is_needed(it.entry, it.local, overwrite)) for it in items if it.entry["kind"] == "file"]
    for folder in [it.local for it in items if it.entry["kind"] == "folder"] or [items[0].local.parent]:
        folder.mkdir(parents=True, exist_ok=True)
    runs: list[list[_Item]] = []
    for is_small, group in itertools.groupby(files, lambda it: it[1] and _can_be_packed(it[0].entry)):
        needed = [item for item, is_needed in group if is_needed]
        runs += batches(needed, lambda it: it.entry["size"]) if is_small else [[item] for item in needed]
    copy = Copy(sum(item.entry["size"] for run in runs for item in run), watch)

    def fetch(run: list[_Item]) -> Created:
        with closing(_unpack(transport, base, run)) as packed:
            for item in run:
                content = next(packed, None)
                _save(chunks(transport, [item.entry]) if content is None else [content], item.local, copy)
        return created(sum(item.entry["size"] for item in run), len(run))

    done = copy.run(runs, fetch)
    return {**done, "unchanged": len(files) - done["files"]}


def _can_be_packed(file: Entry) -> bool:
    """Only its hash shows that what an archive has is the version that was listed."""
    return file["size"] < SMALL_BYTES and bool(file.get("hash"))


def _unpack(transport: Transport, base: str, run: list[_Item]) -> Generator[bytes, None, None]:
    """Stops where anything is amiss, since asking for the rest one by one either gets them or says why not."""
    if len(run) == 1:
        return
    target = transport.target(ARCHIVES, {"path": base}, {"after": run[0].after, "until": run[-1].entry["path"]})
    with suppress(WasmillError, tarfile.TarError):
        with transport.open("GET", target, {}) as response:
            archive = response.read(_ARCHIVE_BYTES)
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", encoding="utf-8") as tar:
            for member, item in zip(filter(tarfile.TarInfo.isfile, tar), run, strict=False):
                content = archive[member.offset_data : member.offset_data + member.size]
                if blake3(content).hexdigest() != item.entry.get("hash"):
                    return
                yield content


def _beneath(folder: Path, names: list[str]) -> Path:
    """A name on a grid may hold what this system takes for a folder or a drive."""
    for name in names:
        if Path(_paths.checked(name)).name != name:
            raise InvalidError(f"{name!r} cannot be the name of a local file")
    return folder.joinpath(*names)


def _is_needed(file: Entry, local: Path, overwrite: bool) -> bool:
    if not local.exists():
        return True
    if not local.is_file():
        raise FileExistsError(errno.EEXIST, "it is there already, and is not a file", str(local))
    if is_same(local, file):
        return False
    if not overwrite:
        raise FileExistsError(errno.EEXIST, "it already exists; pass overwrite=True to replace it", str(local))
    return True


def _save(content: Iterable[bytes], local: Path, copy: Copy) -> None:
    """The file gets its name only once it is whole."""
    draft, advance = local.with_name(f".wasmill-{new_key()}.part"), copy.advancing()
    try:
        with draft.open("xb") as out:
            for chunk in content:
                out.write(chunk)
                advance(out.tell())
        draft.replace(local)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
