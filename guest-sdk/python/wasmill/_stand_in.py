"""Does for `wasmill.testing` what the interpreter's native module does in a task, on lists and not on batches."""

from __future__ import annotations

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, AnyStr

from ._items import copy
from ._records import OpenRow, Origin, Reverse, Row, Sorted

NO_VALUE: Any = object()
_WORD = "[^ \t]+"


@dataclass
class Task:
    """What one call of a function is given, and what it has made."""

    given: list[tuple[Any, Any]]
    """Keys or rows, each with its origin; or keys, each with its values."""
    is_binary: bool
    emitted: defaultdict[str, list[tuple[Any, Any]]] = field(default_factory=lambda: defaultdict(list))
    counters: Counter[str] = field(default_factory=Counter)
    origin: Origin | None = None
    numbers: dict[tuple[int, ...], type] | None = None
    """The type of number at each place in the keys, where they must keep to one."""


running: list[Task] = []


def emit(key: Any, value: Any = NO_VALUE, /) -> None:
    """Emits a record, which need not have a value.

    Either is None, a bool, an int of up to 64 bits, a float, a str, bytes, or a tuple, list or dict of those.
    """
    emit_to("", key, value)


def emit_to(output: str, key: Any, value: Any = NO_VALUE, /) -> None:
    """Writes a record straight to the folder `output`, within the job's output."""
    task = _task()
    if isinstance(value, Sorted):
        value = Sorted(copy(value.by, task.is_binary), copy(value.value, task.is_binary))
    else:
        value = None if value is NO_VALUE else copy(value, task.is_binary)
    key = copy(key, task.is_binary)
    if output and not re.fullmatch(r"(?![._]|part-)[-\w.=]{1,128}", output):
        raise ValueError(f"an output cannot be named {output!r}")
    if task.numbers is not None and not output:
        _keep_to_one_kind(task.numbers, key, (0,))
        _keep_to_one_kind(task.numbers, value.by if isinstance(value, Sorted) else None, (1,))
    task.emitted[output].append((key, value))


def guard_numbers() -> None:
    _task().numbers = {}


def _keep_to_one_kind(held: dict[tuple[int, ...], type], item: Any, place: tuple[int, ...]) -> None:
    if isinstance(item, Reverse):
        _keep_to_one_kind(held, item.item, place)
    elif isinstance(item, tuple) and len(place) < 3:
        for at, part in enumerate(item[:8]):
            _keep_to_one_kind(held, part, (*place, at))
    elif type(item) in (int, float) and held.setdefault(place, type(item)) is not type(item):
        raise TypeError("keys mix int and float, and every int would sort first; make each a float")


def emit_all(records: Iterable[Any] | None) -> None:
    if records is not None and not isinstance(records, Iterator | list):
        raise TypeError(f"a function yields its records or returns a list of them, and not {type(records).__name__}")
    for record in records or ():
        if type(record) is tuple and len(record) != 2:
            raise TypeError(f"a record is (key, value), and not {len(record)} items; nest them, or call wasmill.emit")
        emit(*record) if type(record) is tuple else emit(record)


def words(text: AnyStr, /) -> list[AnyStr]:
    """The runs between spaces and tabs."""
    return re.findall(_WORD if isinstance(text, str) else _WORD.encode(), text)


def count(name: str, amount: int = 1, /) -> None:
    """Adds to a counter."""
    _task().counters[name] += operator.index(amount)


def origin() -> tuple[int, str, bool]:
    if (found := _task().origin) is None:
        raise RuntimeError("only a record that a map has in hand has an origin")
    return found


def each_key(function: Callable[[Any], Any], is_binary: bool) -> None:
    task = _task()
    for key, place in task.given:
        task.origin = place
        emit_all(function(copy(key, is_binary)))
    task.origin = None


def each_row(function: Callable[[Any], Any], is_binary: bool) -> None:
    each_key(lambda row: function((OpenRow if origin()[1].endswith(".jsonl") else Row)(row)), is_binary)


def each_group(function: Callable[[Any, Iterator[Any]], Any], is_binary: bool) -> None:
    for key, values in _task().given:
        emit_all(function(key, iter(values)))


def flush() -> None:
    """Nothing is held back here."""


def _task() -> Task:
    if not running:
        raise RuntimeError("this works only within a job: use `wasmill run`, or wasmill.testing.run")
    return running[-1]
