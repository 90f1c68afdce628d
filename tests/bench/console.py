"""How soon the console's pages answer, with a long history and a very large job."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import inputs
from grid import Grid, grid
from ours import Rows, Wasmill

JOBS = 100_000
TASKS = 100_000
# The most that a job can have.
REDUCERS = 16_384
RUNS = 15
TARGET_SECONDS = 0.1


def enlarge(ours: Grid, small: int, large: int) -> None:
    """Copies the rows of a real job and of real tasks, since to run so many would take too long."""
    numbers = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)"
    with (
        closing(sqlite3.connect(next((ours.folder / "coordinator").glob("*.sqlite")), timeout=60)) as database,
        database,
    ):
        database.execute("UPDATE jobs SET id = id + ?1", [10 * JOBS])
        database.execute("UPDATE tasks SET job = job + ?1", [10 * JOBS])
        small, large = small + 10 * JOBS, large + 10 * JOBS
        text = "SELECT n, owner, state, queue, n || words, ended, info, timeline, bulk FROM copies, jobs WHERE id = ?"
        database.execute(f"{numbers} INSERT INTO jobs {text}", [JOBS, small])
        last, count = database.execute("SELECT MAX(number), COUNT(*) FROM tasks WHERE job = ?", [large]).fetchone()
        text = "SELECT job, number + n, stage, node, started, microseconds, usage, log FROM copies, tasks"
        database.execute(
            f"{numbers} INSERT INTO tasks {text} WHERE job = ? AND number = ?", [TASKS - count, large, last]
        )


def answer_time(ours: Grid, address: str, token: str) -> tuple[float, int]:
    connection, started = ours.connect(), time.perf_counter()
    connection.request("GET", address, headers={"Authorization": f"Bearer {token}", "Accept": "text/html"})
    response = connection.getresponse()
    size = len(response.read())
    assert response.status == 200, address
    return time.perf_counter() - started, size


def pages(wasmill: Wasmill) -> Rows:
    yield ["Page", "Size", "Median", "Slowest"], True
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), 0) as ours:
        user = ours.user("ada")
        ours.run("fs", "put", inputs.usual() / "tiny.txt", "in", token=user)
        submit = ["submit", str(wasmill.module("wordcount")), "--input", "in", "--detach", "--output"]
        small = ours.run(*submit, "small", token=user)
        large = ours.run(*submit, "large", "--reducers", str(REDUCERS), token=user)
        for job in (small, large):
            ours.run("job", "wait", job)
        enlarge(ours, int(small), int(large))
        job = f"/jobs/{int(large) + 10 * JOBS}"
        for title, address in {
            "Overview": "/",
            "Jobs": "/jobs",
            "Jobs, the last page": "/jobs?after=101",
            "Jobs, a search that finds none": "/jobs?search=nowhere",
            "Jobs, a state that none has": "/jobs?state=failed",
            "The large job": job,
            "Its tasks": f"{job}/tasks",
            "Its logs": f"{job}/logs",
            "Its output": f"{job}/output",
            "Submit": "/submit",
            "Queues": "/queues",
            f"A folder of {REDUCERS:,} files": "/files/home/ada/large",
            "Usage": "/usage",
            "API": "/reference",
        }.items():
            runs = [answer_time(ours, address, token) for token in (user, ours.token) for _ in range(RUNS)]
            median, slowest = (1e3 * of([seconds for seconds, _ in runs]) for of in (statistics.median, max))
            yield (
                [title, f"{runs[0][1] / 1e3:.0f} kB", f"{median:.1f} ms", f"{slowest:.1f} ms"],
                slowest < 1e3 * TARGET_SECONDS,
            )
