"""A job's functions and defaults, and how each is run for the host."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from ._host import host

Records: TypeAlias = Iterable[Any] | None
"""What a function returns: nothing, or records to emit. Each is a tuple `(key, value)`, or else a key alone."""

_CHOICES = {"combiner": ("sum", "count", "min", "max"), "order": ("key", "none", "total")}
_FUNCTIONS = ("map", "combine", "reduce", "partition")


@dataclass(frozen=True)
class Job:
    """A map, and what follows it. With nothing else, its records are sorted by key and written out.

    A script names its own in the variable `job`.

    `map`, `reduce` and `combine` may each be a class with a method of that name. Each task then makes one instance,
    with no arguments, and calls its `finish` method, if it has one, after the last record.
    """

    map: Callable[[Any], Records] | type
    """Called on each line, or on each row."""
    reduce: Callable[[Any, Iterator[Any]], Records] | type | None = None
    """Called on each key and an iterator of its values, which come as they are needed."""
    _: KW_ONLY
    combine: Callable[[Any, Iterator[Any]], Records] | type | None = None
    """Shrinks a map's output. It may see any share of a key's values, or none, so it emits what the map emits."""
    combiner: Literal["sum", "count", "min", "max"] | None = None
    """Has the host fold each key's values into one, which is far quicker than `combine`."""
    partition: Callable[[Any, int], int] | None = None
    """Is given a key and the number of parts, and returns a smaller number."""
    rows: bool = False
    """The map takes a `Row` of a `--format` whose records have fields, and not a line."""
    binary: bool = False
    """Lines, and the strings in rows, keys and values, come as `bytes`."""
    mixed_keys: bool = False
    """Allows both `int` and `float` at one place in the keys, though every `int` then sorts before every `float`."""
    order: Literal["key", "none", "total"] | None = None
    """The default for `--order`."""
    reducers: int | None = None
    """The default for `--reducers`. With 0, the map's records are written as they come."""

    def __post_init__(self) -> None:
        for name in _FUNCTIONS:
            function = getattr(self, name)
            if not callable(function) and (function is not None or name == "map"):
                raise TypeError(f"{name} is a function or a class, and not {function!r}")
            if isinstance(function, type) and not hasattr(function, name):
                raise TypeError(f"the class {function.__name__} has no method `{name}`")
            if function is None and name != "partition" and isinstance(self.map, type) and hasattr(self.map, name):
                raise TypeError(f"{self.map.__name__}.{name} would never run; give {name}={self.map.__name__} too")
        if callable(self.combiner):
            raise TypeError("combiner names one that the host has; give a function of your own as combine")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, and not {getattr(self, name)!r}")
        if self.reducers is not None and (type(self.reducers) is not int or self.reducers < 0):
            raise ValueError(f"reducers is a number from 0 up, and not {self.reducers!r}")
        if self.combine and self.combiner:
            raise ValueError("a job has a combine function or a combiner, and not both")


def serve(job: Job, name: str) -> None:
    """Runs one of the ABI's functions over all that the host has for it."""
    if name == "describe":
        _describe(job)
    elif name == "partition" and (choose := job.partition):
        parts = int(os.environ["WASMILL_PARTS"])
        host.each_key(lambda key: host.emit(choose(key, parts)), job.binary)
    else:
        if name != "reduce" and os.environ.get("WASMILL_PARTS") != "0" and not job.mixed_keys:
            host.guard_numbers()
        function = getattr(job, name)
        state = function() if isinstance(function, type) else None
        each = host.each_group if name != "map" else host.each_row if job.rows else host.each_key
        each(function if state is None else getattr(state, name), job.binary)
        if finish := getattr(state, "finish", None):
            host.emit_all(finish())
    host.flush()


def _describe(job: Job) -> None:
    for name in _FUNCTIONS:
        if getattr(job, name) is not None:
            host.emit("function", name)
    if job.rows:
        host.emit("input", "rows")
    for name in (*_CHOICES, "reducers"):
        if (value := getattr(job, name)) is not None:
            host.emit(name, value)
