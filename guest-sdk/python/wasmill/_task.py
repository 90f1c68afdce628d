"""What a task has beside its records."""

from __future__ import annotations

import os
import sys
from typing import TypeVar, overload

from ._host import host
from ._records import Origin

T = TypeVar("T")


@overload
def param(name: str) -> str | None: ...
@overload
def param(name: str, default: T) -> str | T: ...
def param(name: str, default: object = None) -> object:
    """The value of `--param name=value`, or else `default`."""
    return os.environ.get(name, default)


def side_file(name: str) -> bytes:
    """The content of a `--file`, or of a file in an `--archive`. `open` reads them too."""
    with open(name, "rb") as file:
        return file.read()


def origin() -> Origin:
    """Where the record is from that the map has in hand."""
    return Origin(*host.origin())


def log(message: object) -> None:
    """Writes a line to the task's log, as `print` does."""
    print(message, file=sys.stderr)
