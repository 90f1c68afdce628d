"""Write a Wasmill job in Python.

    import wasmill

    def map(line: str) -> None:
        for word in wasmill.words(line):
            wasmill.emit(word, 1)

    job = wasmill.Job(map, combiner="sum")

The sandbox has this package built in. A copy beside a job serves its editor, its type checker and `wasmill.testing`.
"""

from ._host import host as _calls
from ._job import Job, Records
from ._records import Origin, Reverse, Row, Sorted
from ._task import log, origin, param, side_file

count, emit, emit_to, words = _calls.count, _calls.emit, _calls.emit_to, _calls.words

__all__ = [
    "Job",
    "Origin",
    "Records",
    "Reverse",
    "Row",
    "Sorted",
    "count",
    "emit",
    "emit_to",
    "log",
    "origin",
    "param",
    "side_file",
    "words",
]
