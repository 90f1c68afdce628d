"""Paths on a grid, and how they and other names are written in a URL."""

import os
from urllib.parse import quote

from .errors import InvalidError

StrPath = str | os.PathLike[str]


def resolve(path: str, home: str) -> str:
    """The whole path, with no empty name or `.` in it. One that does not start with `/` is in `home`."""
    # An unset variable must not come to mean the whole home.
    if not path:
        raise InvalidError("a path is empty; write . for your home")
    if path.startswith("s3://"):
        raise InvalidError(f"a path on the grid is needed here, and {path} is on S3")
    names = (path if path.startswith("/") else f"{home}/{path}").split("/")
    return "/" + "/".join(checked(name) for name in names if name not in ("", "."))


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def within(folder: str, path: str) -> list[str]:
    """The names that follow `folder` in a path beneath it."""
    return path.removeprefix(join(folder, "")).split("/")


def checked(name: str) -> str:
    """Refuses what would mean another place in a URL, or cannot be written in one."""
    if name in ("", ".", ".."):
        raise InvalidError(f"{name!r} cannot be a name on a grid")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InvalidError(f"{name!r} is not UTF-8, as names on a grid must be") from None
    return name


def escape(parameter: str, value: object, home: str) -> str:
    """A parameter of a route. Only a path keeps its slashes."""
    return quote(resolve(str(value), home)[1:]) if parameter == "path" else quote(checked(str(value)), safe="")
