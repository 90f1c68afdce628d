"""Measure how a grid is shared: simulated at scale, and with real processes under one tenant's flood."""

import itertools
import json
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import peers
from grid import Grid, grid
from ours import RUNS, Rows, Wasmill
from store import seconds

USERS = 500
# Of the users who are not flooding, so many have a job at any time.
AT_ONCE = 8
# Longer than an idle executor is kept.
IDLE_SECONDS = 12
CALLERS = 8
# What each line has the test module do, and the fuel for it. Only the first would never end.
VICES = {"loop": "1P", "allocate": "5G", "log": "2G"}


def simulate(wasmill: Wasmill, *arguments: str | int) -> Any:
    return json.loads(subprocess.check_output([wasmill.target / "release/wasmill-sim", *map(str, arguments)]))


def placements(wasmill: Wasmill) -> Rows:
    runs = [simulate(wasmill, "place", 10_000, 10, 1_000_000, 2_000_000) for _ in range(3)]
    rate = statistics.median(run["placements"] / run["seconds"] for run in runs)
    waiting = min(run["least_waiting"] for run in runs)
    yield ["Nodes", "Queues", "Tasks waiting, at least", "Placements a second"], True
    yield ["10,000", "1,000", f"{waiting:,}", f"{rate:,.0f}"], rate >= 200_000 and waiting >= 1_000_000


def shares(wasmill: Wasmill) -> Rows:
    yield ["Tasks", "Most below a guarantee", "Most above", "Least use", "Longest with no task", "Preempted"], True
    # Where memory is short, those who need little of it rightly hold more than their guarantee, and there is no target.
    for title, sizes, is_even in (
        ("0.5 to 3 GiB", (512, 1024, 3072), True),
        ("1 to 24 GiB", (1024, 4096, 8192, 24576), False),
    ):
        runs = [simulate(wasmill, "share", seed, 2000, 300, *sizes) for seed in range(5)]
        below, above, wait = (max(run[name] for run in runs) for name in ("most_below", "most_above", "longest_wait"))
        use = min(run["least_use"] for run in runs)
        preempted = sum(run["preempted"] for run in runs) / sum(run["started"] for run in runs)
        row = [
            title,
            f"{below:.1%}",
            f"{above:.1%}" if is_even else "",
            f"{use:.1%}",
            f"{wait:.2f} s",
            f"{preempted:.1%}",
        ]
        yield row, not is_even or (max(below, above) <= 0.02 and use > 0.98 and wait <= 2)


def prepare(wasmill: Wasmill, ours: Grid, *more: Path) -> None:
    for vice in VICES:
        (ours.folder / vice).write_text(f"{vice}\n")
    modules = [wasmill.module("wordcount"), wasmill.target / "test-guests/probe.wasm"]
    for path in [*modules, *(ours.folder / vice for vice in VICES), *more]:
        ours.run("fs", "put", path, f"/data/{path.name}")
    ours.run("fs", "chmod", "-R", "o+rX", "/data")


def vicious(vice: str, output: str) -> dict[str, Any]:
    job = {"module": "/data/probe.wasm", "param": {"job": "obey"}, "input": [f"/data/{vice}"] * 4, "fuel": VICES[vice]}
    return {**job, "output": output, "max-log": "16MiB", "no-speculation": True}


def processes(ours: Grid) -> tuple[int, int]:
    """How many executors `up` has, and the memory that it and they hold."""
    daemon = ours.daemons[0].pid
    children, held = [], 0
    for thread in Path(f"/proc/{daemon}/task").iterdir():
        with suppress(OSError):
            children += (thread / "children").read_text().split()
    for process in [daemon, *children]:
        with suppress(OSError):
            held += 4096 * int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return len(children), held


@contextmanager
def meanwhile(*steps: Callable[[], object]) -> Iterator[None]:
    """Takes each step over and over, on a thread of its own."""
    done = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        while not done.is_set():
            step()

    with ThreadPoolExecutor(len(steps)) as threads:
        running = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            done.set()
        for thread in running:
            thread.result()


def crowd(wasmill: Wasmill) -> Rows:
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), 0) as ours:
        prepare(wasmill, ours, inputs.usual() / "tiny.txt")
        flooder, *others = [ours.user(f"user{number}") for number in range(USERS)]
        for number in range(100):
            ours.ask(ours.connect(), "POST", "jobs", json.dumps(vicious("loop", str(number))).encode(), flooder)
        tiny = json.dumps({"module": "/data/wordcount.wasm", "input": "/data/tiny.txt", "output": "counts"}).encode()
        samples = []

        def run(token: str) -> float:
            started = time.perf_counter()
            assert json.loads(ours.ask(ours.connect(), "POST", "jobs?wait=60", tiny, token))["state"] == "succeeded"
            return time.perf_counter() - started

        def sample() -> None:
            samples.append(processes(ours))
            time.sleep(0.25)

        with meanwhile(sample), ThreadPoolExecutor(AT_ONCE) as threads:
            times = list(threads.map(run, others))
        ours.run("admin", "user", "disable", "user0")
        time.sleep(IDLE_SECONDS)
        left, after = processes(ours)
    executors, memory = (max(column) for column in zip(*samples, strict=True))
    yield ["Tiny jobs", "Median", "Slowest", "Most executors", "Most memory", "When idle"], True
    row = [str(len(times)), f"{statistics.median(times):.2f} s", f"{max(times):.2f} s", str(executors)]
    # Each slot has one, and one more while it compiles.
    is_bounded = executors <= 2 * (peers.CORES + 1) and left == 0
    yield [*row, f"{memory / 1e6:.0f} MB", f"{left} executors, {after / 1e6:.0f} MB"], max(times) <= 2 and is_bounded


def flood(wasmill: Wasmill) -> Rows:
    yield ["Input", "Alone", "Its half predicts", "In the flood", "Ratio", "The flood, a second", "Restarts"], True
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), 0) as ours:
        prepare(wasmill, ours, inputs.usual() / "text.txt")
        good, bad = ours.user("good"), ours.user("bad")
        ours.run("admin", "queue", "add", "good", "--capacity", "50", "--submit", "good")
        outputs, counts = itertools.count(), Counter[str]()

        def count_words(copies: int) -> float:
            words = ["submit", "grid:/data/wordcount.wasm", *["--input", "/data/text.txt"] * copies, "--queue", "good"]
            return statistics.median(
                seconds(partial(ours.run, *words, "--output", str(next(outputs)), token=good)) for _ in range(RUNS)
            )

        def misbehave(vice: str) -> None:
            with suppress(RuntimeError):
                job = json.dumps(vicious(vice, str(next(outputs)))).encode()
                number = json.loads(ours.ask(ours.connect(), "POST", "jobs?wait=2", job, bad))["id"]
                counts["jobs"] += 1
                # Or the loop, as the oldest, would be all that ever ran. The kill must not be among the refused.
                ours.ask(ours.connect(), "POST", f"jobs/{number}/kill")

        def caller() -> Callable[[], None]:
            connection, routes = ours.connect(), itertools.cycle(["jobs", "folders/data", "queues", "usage", "me"])

            def call() -> None:
                with suppress(RuntimeError):
                    counts["calls"] += 1
                    ours.ask(connection, "GET", next(routes), token=bad)

            return call

        for copies in (1, 4):
            alone = count_words(copies)
            counts.clear()
            started, vices = time.perf_counter(), [partial(misbehave, vice) for vice in VICES] * 2
            with meanwhile(*vices, *(caller() for _ in range(CALLERS))):
                time.sleep(3)
                took = count_words(copies)
            jobs, calls = (counts[name] / (time.perf_counter() - started) for name in ("jobs", "calls"))
            restarts, ratio = int(ours.daemons[0].poll() is not None), took / (2 * alone)
            row = [
                f"{copies * inputs.USUAL_BYTES / 1e9:.1f} GB",
                f"{alone:.2f} s",
                f"{2 * alone:.2f} s",
                f"{took:.2f} s",
            ]
            yield (
                [*row, f"{ratio:.2f}×", f"{jobs:.1f} jobs, {calls:.0f} calls", str(restarts)],
                ratio <= 1.3 and not restarts,
            )
