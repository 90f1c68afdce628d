"""Fetches files, and goes on from where one broke off unless it has been replaced."""

import io
from collections.abc import Generator, Iterable

from typing_extensions import Buffer

from ._transport import Transport
from ._trees import CHUNK_BYTES, FILES
from .errors import UnreachableError, WasmillError
from .models import Entry


def chunks(transport: Transport, files: Iterable[Entry]) -> Generator[bytes, None, None]:
    """The content that each of these files had when it was described, one after another."""
    for file in files:
        target = transport.target(FILES, {"path": file["path"]}, {"id": file["id"]})
        at, size, patience = 0, file["size"], transport.patience()
        while at < size:
            try:
                with transport.open("GET", target, {"range": f"bytes={at}-{size - 1}"}) as response:
                    if at and response.status != 206:
                        raise transport.garbled("a whole file came in place of a range")
                    while at < size:
                        if not (chunk := response.read(min(CHUNK_BYTES, size - at))):
                            raise UnreachableError(f"{file['path']} broke off")
                        at += len(chunk)
                        patience.renew()
                        yield chunk
            except WasmillError as error:
                patience.bear(error)


def reader(transport: Transport, files: Iterable[Entry]) -> io.BufferedReader:
    return io.BufferedReader(_Raw(chunks(transport, files)), CHUNK_BYTES)


class _Raw(io.RawIOBase):
    def __init__(self, content: Generator[bytes, None, None]) -> None:
        self._content, self._left = content, memoryview(b"")
        self._failure: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        # A generator that has failed seems to have ended, and that must not pass for the end of the file.
        if self._failure:
            raise self._failure
        try:
            self._left = self._left or memoryview(next(self._content, b""))
        except BaseException as failure:
            self._failure = failure
            raise
        view = memoryview(buffer)
        count = min(len(view), len(self._left))
        view[:count], self._left = self._left[:count], self._left[count:]
        return count

    def close(self) -> None:
        self._content.close()
        super().close()
