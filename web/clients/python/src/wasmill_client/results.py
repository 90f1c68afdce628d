"""Reads what a job has written, part after part."""

import io
from collections.abc import Iterator

from . import _paths, _reading
from ._transport import Transport
from ._trees import entries
from .errors import InvalidError
from .models import Entry
from .operations import Operations

# How one starts. Those of Hadoop Streaming have no ending to tell them by.
_SEQUENCE_FILE = b"SEQ\x06"


class Results:
    """The parts of an output, as they were when they were listed. One that is replaced since is a `ConflictError`."""

    def __init__(self, transport: Transport, folder: str) -> None:
        self._transport, api = transport, Operations(transport)
        top = api.stat(folder)
        if top["kind"] != "folder":
            raise InvalidError(f"{top['path']} is a file, and an output is a folder")
        self.parts: list[Entry] = [it for it in entries(api, top["path"], True) if _is_part(top["path"], it)]
        """In order, with those in `KEY=VALUE` folders, and without those of named outputs."""

    def open(self) -> io.BufferedReader:
        """The bytes of all parts, as one file."""
        return _reading.reader(self._transport, self.parts)

    def lines(self) -> Iterator[str]:
        """The lines of all parts, without their ends. Bytes that are not UTF-8 come as `surrogateescape` has them."""
        self._expect(("", "csv", "tsv", "jsonl"), "plain text")
        with io.TextIOWrapper(self.open(), "utf-8", "surrogateescape", newline="\n") as text:
            if text.buffer.peek().startswith(_SEQUENCE_FILE):
                raise _unreadable(self.parts[0], "plain text")
            for line in text:
                yield line.removesuffix("\n")

    def pairs(self) -> Iterator[tuple[str, str | None]]:
        """The records of all parts, which must be in the default format. A key with no tab after it has `None`."""
        self._expect(("",), "keys and values in plain text")
        for line in self.lines():
            key, tab, value = line.partition("\t")
            yield key, value if tab else None

    def _expect(self, endings: tuple[str, ...], what: str) -> None:
        for part in self.parts:
            if part["path"].rpartition("/")[2].partition(".")[2] not in endings:
                raise _unreadable(part, what)


def _unreadable(part: Entry, what: str) -> InvalidError:
    return InvalidError(f"{part['path']} is not {what}; read its bytes, or download it")


def _is_part(folder: str, entry: Entry) -> bool:
    *above, name = _paths.within(folder, entry["path"])
    return entry["kind"] == "file" and name.startswith("part-") and all("=" in it for it in above)
