"""Where a program starts: one grid, as one user."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, cast

from typing_extensions import Self, Unpack

from . import _download, _reading, _trees
from ._paths import StrPath
from ._programs import put_programs
from ._transport import Transport, paged
from ._trees import Watcher
from ._upload import Uploads
from .errors import ConflictError, SettingError
from .job import Job
from .models import Created, Entry, JobInfo, JobRequest, JobState, Settings
from .operations import Operations
from .results import Results


class Client:
    """A user's way to one grid. Threads may share it. A path that does not start with `/` is in the user's home."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, ca: StrPath | None = None, retry_for: float = 30
    ) -> None:
        """Sees that the grid is there and takes the token, by default `WASMILL_URL` and `WASMILL_TOKEN`.

        Over HTTPS it trusts the grid's own authority, which the token pins, and the system's; or else only those in
        the PEM file `ca`. From then on it rides out failures that last less than `retry_for` seconds.
        """
        self._transport = Transport(_given(url, "WASMILL_URL"), _given(token, "WASMILL_TOKEN"), ca, retry_for)
        self.url, self.home = self._transport.url, self._transport.home
        self.api = Operations(self._transport)
        """Every route that takes and gives JSON."""

    def __repr__(self) -> str:
        return f"<Client of {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections."""
        self._transport.close()

    def upload(self, local: StrPath, path: str, *, overwrite: bool = False, progress: Watcher | None = None) -> Created:
        """Copies a local file or folder to `path`. A file goes into it if it is a folder or ends with `/`.

        Files that are there already with the same content are no error, and a large file goes on from where it broke
        off, so after a failure call it again.
        """
        return Uploads(self._transport, overwrite).any(_local(local), path, progress)

    def write(self, path: str, content: str | bytes | Iterable[bytes] | BinaryIO, *, overwrite: bool = False) -> Entry:
        """Makes a file. A stream is first copied to a temporary file, so that it can be sent again."""
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        return Uploads(self._transport, overwrite).content(data, path)

    def download(
        self, path: str, local: StrPath, *, overwrite: bool = False, progress: Watcher | None = None
    ) -> Created:
        """Copies a file or folder to `local`. A file goes into it if it is a folder. Each appears whole."""
        return _download.download(self._transport, path, _local(local), overwrite, progress)

    def open(self, path: str) -> io.BufferedReader:
        """A file as it is now, to be read from its start."""
        entry = self.api.stat(path)
        if entry["kind"] != "file":
            raise ConflictError(f"{entry['path']} is a folder")
        return _reading.reader(self._transport, [entry])

    def entries(self, path: str = ".", *, recursive: bool = False) -> Iterator[Entry]:
        """What is in a folder, or what a glob matches. Each page is fetched when it is needed."""
        return _trees.entries(self.api, path, recursive)

    def submit(
        self,
        module: StrPath | None = None,
        *,
        bundle: bool = False,
        idempotency_key: str | None = None,
        **settings: Unpack[Settings],
    ) -> Job:
        """Starts a job. Its modules and side files are local and get uploaded, unless they are written `grid:PATH`.

        With `bundle`, a Python script goes with its own modules and its `requirements.txt`; that runs `wasmill bundle`.
        The same `idempotency_key` again within a day, from any process, gives the job that it started the first time.
        """
        # Sorted, so that the same settings are the same request.
        job: dict[str, Any] = {name.replace("_", "-"): value for name, value in sorted(settings.items())}
        job = {name: value for name, value in {"module": module, **job}.items() if value is not None}
        put_programs(self._transport, job, bundle)
        return Job(self._transport, self.api.submit(cast(JobRequest, job), idempotency_key=idempotency_key))

    def job(self, number: int) -> Job:
        """One that was submitted earlier."""
        return Job(self._transport, self.api.job(number))

    def jobs(
        self,
        *,
        state: JobState | None = None,
        user: str | None = None,
        queue: str | None = None,
        search: str | None = None,
        label: Mapping[str, str] | None = None,
    ) -> Iterator[JobInfo]:
        """Those that fit, newest first, without their inputs, parameters, counters and failures."""
        labels = ",".join(f"{name}={value}" for name, value in label.items()) if label else None
        for page in paged(
            lambda at: self.api.list_jobs(state=state, user=user, queue=queue, search=search, label=labels, after=at)
        ):
            yield from page["items"]

    def results(self, folder: str) -> Results:
        """The output in a folder, whichever job wrote it."""
        return Results(self._transport, folder)


def _given(value: str | None, variable: str) -> str:
    """An empty one is not made up for, lest a program whose lookup failed go on as someone else."""
    value = os.environ.get(variable) if value is None else value
    if not value:
        raise SettingError(f"set {variable}, or pass its value to Client")
    return value.strip()


def _local(path: StrPath) -> Path:
    """To `Path`, an empty one is the working folder."""
    if not os.fspath(path):
        raise FileNotFoundError("a local path is empty; write . for the working folder")
    return Path(path)
