"""What copies to and from a grid have in common."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import BinaryIO, TypeVar

from blake3 import blake3

from ._transport import paged
from .errors import ForbiddenError, NotFoundError
from .models import Created, Entry
from .operations import Operations

T = TypeVar("T")
Watcher = Callable[[int, int], object]
"""Is told how many bytes of a copy are done, and of how many. Several threads may tell it, one at a time."""

CHUNK_BYTES = 1 << 20
PIECE_BYTES = 8 << 20
FILES = "/api/v1/files/{path}"
ARCHIVES = "/api/v1/archives/{path}"
# Files shorter than this travel in archives, of up to so many names and as many bytes as a piece holds.
SMALL_BYTES = 1 << 20
_ARCHIVE_NAMES = 4096
# Requests of one copy that are under way at once.
_STREAMS = 4


class _AbandonedError(Exception):
    """Ends the other requests of a copy that has failed or was interrupted."""


class Copy:
    """Runs the requests of one copy, and adds up how far they have come."""

    def __init__(self, total: int, watch: Watcher | None) -> None:
        self._done, self._total, self._watch = 0, total, watch
        self._lock, self._is_over = threading.Lock(), False

    def advancing(self) -> Callable[[int], None]:
        """Takes how far one request has come, which after a failure may be less than before."""
        furthest = 0

        def advance(at: int) -> None:
            nonlocal furthest
            if self._is_over:
                raise _AbandonedError
            with self._lock:
                self._done += max(at - furthest, 0)
                furthest = max(at, furthest)
                if self._watch:
                    self._watch(self._done, self._total)

        return advance

    def run(self, work: Sequence[T], each: Callable[[T], Created]) -> Created:
        """Does several at once, and stops at the first that fails."""
        if len(work) == 1:
            return each(work[0])
        pool = ThreadPoolExecutor(_STREAMS)
        try:
            done = [future.result() for future in as_completed([pool.submit(each, item) for item in work])]
        finally:
            self._is_over = True
            pool.shutdown(cancel_futures=True)
        return {
            "files": sum(it["files"] for it in done),
            "bytes": sum(it["bytes"] for it in done),
            "unchanged": sum(it["unchanged"] for it in done),
        }


def batches(items: Iterable[T], size: Callable[[T], int]) -> list[list[T]]:
    """Cuts small files into what one archive holds."""
    cut: list[list[T]] = []
    room = 0
    for item in items:
        if not cut or size(item) > room or len(cut[-1]) >= _ARCHIVE_NAMES:
            room = PIECE_BYTES
            cut.append([])
        room -= size(item)
        cut[-1].append(item)
    return cut


def created(size: int, files: int = 1) -> Created:
    return {"files": files, "bytes": size, "unchanged": 0}


def unchanged() -> Created:
    return {"files": 0, "bytes": 0, "unchanged": 1}


def find(api: Operations, path: str) -> Entry | None:
    try:
        return api.stat(path)
    except NotFoundError:
        return None


def entries(api: Operations, path: str, recursive: bool) -> Iterator[Entry]:
    for page in paged(lambda after: api.list(path, recursive=recursive, after=after)):
        if page["denied"]:
            raise ForbiddenError(f"permission denied: you may not list {page['denied'][0]}")
        yield from page["entries"]


def hash_of(file: BinaryIO) -> str:
    hasher = blake3()
    file.seek(0)
    while chunk := file.read(CHUNK_BYTES):
        hasher.update(chunk)
    return hasher.hexdigest()


def is_same(local: Path, there: Entry | None) -> bool:
    """Whether their hashes are equal. A file that was appended to has none."""
    if not there or not there.get("hash") or there["size"] != local.stat().st_size:
        return False
    with local.open("rb") as file:
        return hash_of(file) == there["hash"]
