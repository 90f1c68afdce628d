"""Sends the content of one request, and goes on from where it broke off."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO

from blake3 import blake3

from ._transport import Transport, new_key
from ._trees import CHUNK_BYTES, FILES, PIECE_BYTES, hash_of
from .errors import ConflictError, RefusedError
from .models import Entry, Unfinished


def send_bytes(transport: Transport, route: str, path: str, query: Mapping[str, object], content: bytes) -> Any:
    target, headers = transport.target(route, {"path": path}, query), _headers(new_key(), len(content))
    return transport.patience().persist(lambda: transport.ask("PUT", target, headers, content))


class FileUpload:
    """A local file on its way to a path. One that changes meanwhile is not committed."""

    def __init__(self, transport: Transport, file: BinaryIO, path: str, overwrite: bool) -> None:
        self._transport, self._file, self._path, self._overwrite = transport, file, path, overwrite
        self._key, self._patience, self._stamp = new_key(), transport.patience(), _stamp(file)
        self._size, self._furthest = self._stamp[0], 0

    def run(self, advance: Callable[[int], None]) -> Entry:
        return self._patience.persist(lambda: self._attempt(advance))

    def _attempt(self, advance: Callable[[int], None]) -> Entry:
        offset, prefix = self._stored()
        if offset > self._furthest:
            self._furthest = offset
            self._patience.renew()
        if offset:
            try:
                return self._send(offset, {"offset": offset, "prefix": prefix, "hash": self._hash}, advance)
            except ConflictError:
                # Those pieces were of another file.
                pass
        return self._send(0, {}, advance)

    def _stored(self) -> tuple[int, str]:
        """Where to go on after an earlier attempt or process, and the value that stands for the pieces before."""
        if self._size <= PIECE_BYTES:
            return 0, ""
        try:
            stored: Unfinished = self._transport.ask(
                "GET", self._transport.target("/api/v1/uploads/{path}", {"path": self._path}, {}), {}, None
            )
        except RefusedError as refusal:
            if refusal.retry_after is not None:
                raise
            # The upload itself will say so, unless it is one that has already succeeded.
            return 0, ""
        # The last piece is always sent, so that there is something to commit.
        pieces, prefix = stored["pieces"][: (self._size - 1) // stored["piece_bytes"]], bytes(32)
        for piece in pieces:
            prefix = blake3(prefix + bytes.fromhex(piece)).digest()
        return len(pieces) * stored["piece_bytes"], prefix.hex()

    @cached_property
    def _hash(self) -> str:
        return hash_of(self._file)

    def _send(self, offset: int, query: Mapping[str, object], advance: Callable[[int], None]) -> Entry:
        target = self._transport.target(FILES, {"path": self._path}, {"overwrite": self._overwrite, **query})
        headers = _headers(self._key, self._size - offset)
        entry: Entry = self._transport.ask("PUT", target, headers, self._chunks(offset, advance))
        return entry

    def _chunks(self, at: int, advance: Callable[[int], None]) -> Iterator[bytes]:
        self._file.seek(at)
        while at < self._size:
            chunk = self._file.read(min(CHUNK_BYTES, self._size - at))
            at += len(chunk)
            if not chunk or (at == self._size and _stamp(self._file) != self._stamp):
                raise OSError(f"{self._file.name} changed while it was being sent")
            advance(at)
            yield chunk


def _headers(key: str, length: int) -> dict[str, str]:
    return {"idempotency-key": key, "content-type": "application/octet-stream", "content-length": str(length)}


def _stamp(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns
