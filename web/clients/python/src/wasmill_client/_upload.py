"""Copies local files and trees to a grid. Small files travel together in tar archives, and large ones each alone."""

import io
import os
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import _paths
from ._sending import FileUpload, send_bytes
from ._transport import Transport
from ._trees import ARCHIVES, CHUNK_BYTES, FILES, SMALL_BYTES, Copy, Watcher, batches, created, find, is_same, unchanged
from .errors import ExistsError, InvalidError
from .models import Created, Entry
from .operations import Operations


class _Item(NamedTuple):
    local: Path
    name: str
    """Within the tree."""
    size: int
    is_folder: bool


class Uploads:
    def __init__(self, transport: Transport, overwrite: bool) -> None:
        self._transport, self._api, self._overwrite = transport, Operations(transport), overwrite

    def any(self, local: Path, path: str, watch: Watcher | None) -> Created:
        is_into, path, item = path.endswith("/"), _paths.resolve(path, self._transport.home), _item(local, "")
        if item.is_folder:
            return self._tree(local, path, watch)
        there = find(self._api, path)
        if is_into or (there and there["kind"] == "folder"):
            path = _paths.join(path, local.name)
            there = find(self._api, path)
        return self._file(local, path, there, Copy(item.size, watch).advancing())

    def content(self, content: bytes | Iterable[bytes] | BinaryIO, path: str) -> Entry:
        if isinstance(content, bytes | bytearray | memoryview):
            entry: Entry = send_bytes(self._transport, FILES, path, {"overwrite": self._overwrite}, bytes(content))
            return entry
        # A stream can be read only once, and an upload may have to be sent again.
        with tempfile.TemporaryFile() as spool:
            spool.writelines(iter(lambda: content.read(CHUNK_BYTES), b"") if hasattr(content, "read") else content)
            spool.flush()
            return FileUpload(self._transport, spool, path, self._overwrite).run(lambda _: None)

    def send(self, local: Path, path: str, advance: Callable[[int], None]) -> Entry:
        with local.open("rb") as file:
            if os.fstat(file.fileno()).st_size >= SMALL_BYTES:
                return FileUpload(self._transport, file, path, self._overwrite).run(advance)
            entry = self.content(file.read(), path)
        advance(entry["size"])
        return entry

    def _file(self, local: Path, path: str, there: Entry | None, advance: Callable[[int], None]) -> Created:
        # Whoever asks to replace a file may be restoring a damaged one, so then it is always sent.
        if there and not self._overwrite:
            if not is_same(local, there):
                raise ExistsError(f"{path} already exists; pass overwrite=True to replace it")
            advance(there["size"])
            return unchanged()
        return created(self.send(local, path, advance)["size"])

    def _tree(self, root: Path, base: str, watch: Watcher | None) -> Created:
        # All is looked at before anything is sent, so that a tree which cannot be read is not put in part.
        items = list(_scan(root, "", ()))
        copy = Copy(sum(item.size for item in items), watch)

        def send(batch: list[_Item]) -> Created:
            if batch and batch[0].size >= SMALL_BYTES:
                path = _paths.join(base, batch[0].name)
                return self._file(batch[0].local, path, find(self._api, path), copy.advancing())
            query = {"overwrite": self._overwrite}
            done: Created = send_bytes(self._transport, ARCHIVES, base, query, _archive(batch))
            copy.advancing()(sum(item.size for item in batch))
            return done

        # An empty archive makes the folder.
        small = batches((item for item in items if item.size < SMALL_BYTES), lambda item: item.size) or [[]]
        return copy.run(small + [[item] for item in items if item.size >= SMALL_BYTES], send)


def _item(local: Path, name: str) -> _Item:
    status = local.stat()
    is_folder = stat.S_ISDIR(status.st_mode)
    if not is_folder and not stat.S_ISREG(status.st_mode):
        raise InvalidError(f"{local} is neither a file nor a folder; `write` takes a stream")
    return _Item(local, name, 0 if is_folder else status.st_size, is_folder)


def _scan(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[_Item]:
    """In the order in which the grid lists them. Links are followed."""
    real = folder.resolve()
    if real in above:
        raise InvalidError(f"{folder} is a link to a folder that holds it")
    for name in sorted(os.listdir(folder)):
        yield (item := _item(folder / name, prefix + _paths.checked(name)))
        if item.is_folder:
            yield from _scan(item.local, f"{item.name}/", (*above, real))


def _archive(items: list[_Item]) -> bytes:
    archive = io.BytesIO()
    for item in items:
        content, header = b"" if item.is_folder else item.local.read_bytes(), tarfile.TarInfo(item.name)
        header.size, header.type = len(content), tarfile.DIRTYPE if item.is_folder else tarfile.REGTYPE
        padding = bytes(-len(content) % tarfile.BLOCKSIZE)
        archive.writelines([header.tobuf(tarfile.GNU_FORMAT, "utf-8"), content, padding])
    archive.write(bytes(2 * tarfile.BLOCKSIZE))
    return archive.getvalue()
