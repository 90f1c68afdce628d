"""Upload files to a Wasmill grid, run jobs on it, and read their results.

with Client() as grid:
    grid.upload("logs", "logs")
    job = grid.submit("wordcount.py", input="logs", output="counts")
    counts = dict(job.results().pairs())
"""

from . import errors, models
from .client import Client
from .errors import JobFailedError, RefusedError, WasmillError
from .job import Job
from .results import Results

__all__ = ["Client", "Job", "JobFailedError", "RefusedError", "Results", "WasmillError", "errors", "models"]
