"""The manual's examples pass their own tests."""

import re
import sys
import unittest
from pathlib import Path
from types import ModuleType

import pytest

MANUAL = (Path(__file__).parents[3] / "docs/python-sdk.md").read_text()
JOBS, TESTS = (re.findall(rf"```python\n# {name}\.py\n(.*?)```", MANUAL, re.DOTALL) for name in ("job", "test_job"))


@pytest.mark.parametrize("example", range(len(JOBS) or 1))
def test_an_example(example, monkeypatch):
    job, names = ModuleType("job"), {}
    exec(JOBS[example], vars(job))
    monkeypatch.setitem(sys.modules, "job", job)
    exec(TESTS[example], names)
    outcome = unittest.defaultTestLoader.loadTestsFromTestCase(names["Test"]).run(unittest.TestResult())
    assert (outcome.testsRun, outcome.errors, outcome.failures) == (1, [], [])
