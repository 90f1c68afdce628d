"""Runs a job in this process, for a unit test: as one task, with no WebAssembly, no grid and no limits."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

from . import _stand_in
from ._items import as_bytes, order, tagged
from ._job import Job, serve
from ._records import Origin, Sorted

__all__ = ["File", "Outcome", "run"]

Content: TypeAlias = str | bytes | Iterable[Mapping[str, Any]]
Pairs: TypeAlias = list[tuple[Any, Any]]


class File(NamedTuple):
    """An input whose path matters. Rows are read as those of CSV, or of JSON Lines if it ends in `.jsonl`."""

    path: str
    content: Content


@dataclass
class Outcome:
    """What a job made. A record is a key and its value, which is None where it has none."""

    records: Pairs = field(default_factory=list)
    """Those of all the parts, one after another. Without a partition function there is one."""
    named: dict[str, Pairs] = field(default_factory=dict)
    """Those of each named output."""
    counters: dict[str, int] = field(default_factory=dict)
    log: str = ""


def run(
    job: Job,
    *inputs: Content | File,
    params: Mapping[str, object] | None = None,
    files: Mapping[str, str | bytes] | None = None,
) -> Outcome:
    """Runs `job` on inputs, each the text of a file or a list of rows. An error in the job is raised as it is.

    `params` and `files` stand for `--param` and `--file`.
    """
    outcome, log = Outcome(), io.StringIO()
    given = [record for index, source in enumerate(inputs) for record in _read(job, index, source)]
    variables = {name: str(value) for name, value in (params or {}).items()}
    with (
        mock.patch.dict(os.environ, variables, WASMILL_PARTS=str(1 if job.reducers is None else job.reducers)),
        _among(files or {}),
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        records = _call(job, "map", given, outcome)
        outcome.records = records if job.reducers == 0 else _shuffle(job, records, outcome)
    outcome.log = log.getvalue()
    return outcome


def _read(job: Job, index: int, source: Content | File) -> Iterator[tuple[Any, Origin]]:
    path, content = source if isinstance(source, File) else File("input.txt", source)
    if isinstance(content, str | bytes) == job.rows:
        raise TypeError("give a job that maps rows a list of dicts, and one that maps lines a text")
    records = _lines(content) if isinstance(content, str | bytes) else map(dict, content)
    return ((record, Origin(index, path, number == 0)) for number, record in enumerate(records))


def _lines(text: str | bytes) -> list[bytes]:
    return as_bytes(text).removeprefix(codecs.BOM_UTF8).splitlines()


@contextlib.contextmanager
def _among(files: Mapping[str, str | bytes]) -> Iterator[None]:
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, name.lstrip("/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_bytes(content))
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)


def _call(job: Job, function: str, given: Pairs, outcome: Outcome) -> Pairs:
    task = _stand_in.Task(given, job.binary)
    _stand_in.running.append(task)
    try:
        serve(job, function)
    finally:
        _stand_in.running.pop()
    for name, amount in task.counters.items():
        outcome.counters[name] = outcome.counters.get(name, 0) + amount
    records = task.emitted.pop("", [])
    for name, named in task.emitted.items():
        outcome.named.setdefault(name, []).extend(named)
    return records


def _shuffle(job: Job, records: Pairs, outcome: Outcome) -> Pairs:
    if job.combiner:
        records = [(key, _fold(job.combiner, values)) for key, values in _group(records)]
    elif job.combine:
        records = _call(job, "combine", _group(records), outcome)
    parts: list[Pairs] = [records]
    if job.partition:
        parts = [[] for _ in range(job.reducers or 1)]
        chosen = _call(job, "partition", [(key, None) for key, _ in records], outcome)
        for record, (part, _) in zip(records, chosen, strict=True):
            if part not in range(len(parts)):
                raise ValueError(f"there is no part {part!r}")
            parts[part].append(record)
    if job.reduce:
        return [record for part in parts for record in _call(job, "reduce", _group(part), outcome)]
    return [(key, value) for part in parts for key, values in _group(part) for value in values]


def _group(records: Pairs) -> Pairs:
    def secondary(record: tuple[Any, Any]) -> bytes:
        return tagged(record[1].by) if isinstance(record[1], Sorted) else b""

    ordered = sorted(records, key=lambda record: (order(record[0]), secondary(record)))
    groups = (list(group) for _, group in itertools.groupby(ordered, lambda record: order(record[0])))
    return [(group[0][0], [value for _, value in group]) for group in groups]


def _fold(combiner: str, values: list[Any]) -> int | float:
    if combiner == "count":
        return len(values)
    total, *rest = numbers = [_number(value) for value in values]
    if combiner != "sum":
        return (min if combiner == "min" else max)(numbers, key=lambda number: (math.isnan(number), number))
    for number in rest:
        were_finite, total = math.isfinite(total) and math.isfinite(number), total + number
        if not -(2**63) <= total < 2**64 if isinstance(total, int) else were_finite and math.isinf(total):
            raise OverflowError("a sum is too large")
    return total


def _number(value: Any) -> int | float:
    """The host folds numbers that are text too."""
    if isinstance(value, Sorted):
        value = value.by if value.value is None else value.value
    if isinstance(value, str | bytes) and b"_" not in (text := as_bytes(value)):
        with contextlib.suppress(ValueError):
            return int(text)
        return float(text)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{value!r} is not a number")
    return value
