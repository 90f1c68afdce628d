"""Follows one job to its end."""

import math
import time
from collections.abc import Callable, Iterator

from . import _paths
from ._transport import Transport, paged
from .errors import ForbiddenError, JobFailedError, JobKilledError
from .models import JobInfo, TaskLog
from .operations import Operations
from .results import Results

# How long one request waits, for a progress bar and otherwise. A job's end is heard at once either way.
_BRISK_SECONDS = 0.2
_IDLE_SECONDS = 10.0


class Job:
    """A job on a grid. It goes on whether or not anyone waits for it."""

    def __init__(self, transport: Transport, info: JobInfo) -> None:
        self._transport, self._api = transport, Operations(transport)
        self.id: int = info["id"]
        self.info = info
        """How it stood when it was last heard of."""

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.info['state']}>"

    def refresh(self) -> JobInfo:
        """Asks how it stands now."""
        self.info = self._api.job(self.id)
        return self.info

    def wait(self, progress: Callable[[JobInfo], object] | None = None, *, timeout: float = math.inf) -> JobInfo:
        """Waits for it to succeed, or raises `JobFailedError`. `progress` is shown it five times a second.

        After `timeout` seconds it raises `TimeoutError`, and the job goes on.
        """
        deadline, pace = time.monotonic() + timeout, _BRISK_SECONDS if progress else _IDLE_SECONDS
        while self.info["state"] == "running":
            if progress:
                progress(self.info)
            self.info = self._api.job(self.id, wait=round(max(0, min(pace, deadline - time.monotonic())), 3))
            if self.info["state"] == "running" and time.monotonic() >= deadline:
                raise TimeoutError(f"job {self.id} is still running")
        if self.info["state"] != "succeeded":
            raise (JobKilledError if self.info["state"] == "killed" else JobFailedError)(self.info)
        return self.info

    def kill(self) -> JobInfo:
        """Stops it, unless it has ended. It writes nothing."""
        self.info = self._api.kill(self.id)
        return self.info

    def logs(self) -> Iterator[TaskLog]:
        """What its finished tasks have logged. The log of one that failed is in its `failure`."""
        for page in paged(lambda after: self._api.logs(self.id, after=after)):
            yield from page["items"]

    def results(self, name: str = "") -> Results:
        """Waits for it to succeed, and lists its main output or a named one."""
        output = self.wait()["request"].get("output")
        if not output:
            raise ForbiddenError(f"job {self.id}'s output is not for you to see")
        return Results(self._transport, _paths.join(output, name))
