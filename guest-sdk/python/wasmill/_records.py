"""What records are made of, beyond Python's own types."""

from __future__ import annotations

from typing import Any, NamedTuple
from urllib.parse import unquote

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_MOST_NAMES_SHOWN = 50


class Reverse(NamedTuple):
    """A key, a secondary key, or a part of one, that sorts backwards."""

    item: Any


class Sorted(NamedTuple):
    """A value that reaches the reduce in the order of `by`, and is read back as it was emitted."""

    by: Any
    value: Any = None


class Origin(NamedTuple):
    """Where a map's record is from."""

    input: int
    """The position of its `--input` flag, from 0."""
    path: str
    """Its file, relative to that input."""
    is_first: bool
    """Whether it is that file's first."""

    def partition(self, key: str) -> str | None:
        """The value of the innermost folder `key=value` in its path, unless that stands for a null."""
        for folder in reversed(self.path.split("/")[:-1]):
            name, equals, value = folder.partition("=")
            if name and equals and unquote(name, errors="surrogateescape").lower() == key.lower():
                return None if value == _NULL_FOLDER else unquote(value, errors="surrogateescape")
        return None


class Row(dict[str, Any]):
    """One record of named fields, with the types that its file gives them. In CSV, all are text."""

    __slots__ = ()

    def _own(self, name: str) -> str:
        """People retype a header in another letter case."""
        if dict.__contains__(self, name) or not isinstance(name, str):
            return name
        alike = [other for other in self if other.lower() == name.lower()]
        return alike[0] if len(alike) == 1 else name

    def __missing__(self, name: str) -> Any:
        if name not in self:
            names = ", ".join(map(repr, list(self)[:_MOST_NAMES_SHOWN])) or "none"
            raise KeyError(f"there is no field {name!r}; the row has {names}")
        return self[self._own(name)]

    def __contains__(self, name: Any) -> bool:
        return dict.__contains__(self, self._own(name))

    def __setitem__(self, name: str, field: Any) -> None:
        dict.__setitem__(self, self._own(name), field)

    def __delitem__(self, name: str) -> None:
        dict.__delitem__(self, self._own(name))

    def pop(self, name: str, /, *default: Any) -> Any:
        return dict.pop(self, self._own(name), *default)

    def get(self, name: str, default: Any = None, /) -> Any:
        """The field that `row[name]` finds, or else `default`."""
        try:
            return self[name]
        except KeyError:
            return default

    def as_int(self, name: str) -> int | None:
        """A field as an integer, or None if it is null or empty. A number with a fraction is an error."""
        field = self[name]
        if isinstance(field, float) and not field.is_integer():
            raise ValueError(f"the field {name!r} is {field}, which is not an integer")
        return None if _is_missing(field) else int(field)

    def as_float(self, name: str) -> float | None:
        """A field as a float, or None if it is null or empty."""
        field = self[name]
        return None if _is_missing(field) else float(field)


class OpenRow(Row):
    """A row of a format whose rows differ in their fields, as JSON's do. One that it lacks is None."""

    __slots__ = ()

    def _own(self, name: str) -> str:
        return name

    def __missing__(self, name: str) -> None:
        return None

    def get(self, name: str, default: Any = None, /) -> Any:
        return dict.get(self, name, default)


def _is_missing(field: object) -> bool:
    return field is None or (isinstance(field, str | bytes) and not field.strip())
