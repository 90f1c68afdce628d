"""Measure jobs on a grid: `wasmill submit` beside the peers, the rate of tiny tasks, and a job of 100,000 maps."""

import json
import math
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
import peers
from grid import grid
from ours import LARGE, RUNS, WORKLOADS, Rows, Wasmill, runs_of, verdict
from store import seconds

NODES = 3
NODE_CORES = math.ceil(peers.CORES / NODES)
# The most that a job may have.
REDUCERS = 16_384
SIMULATED_MAPS = 100_000
SUBMIT_CAPTION = f"""\
From starting `wasmill submit` to its exit, with the inputs already in the grid. The peer is the best Spark, and for
`tiny` the best of Spark and Hadoop. The {NODES} nodes share this machine, each with `--cores {NODE_CORES}`.
Inputs have a replica on each, and the output has 1 replica, since they share one disk."""


@dataclass
class Measured:
    seconds: float
    tasks: int
    digest: str


def measure(wasmill: Wasmill, workload: str, nodes: int, runs: int, *flags: str) -> Measured:
    """The median after one run to warm up, on a grid of its own."""
    example, *names = WORKLOADS[workload]
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), nodes, NODE_CORES) as ours:
        empty, back = Path(folder, "empty"), Path(folder, "back")
        empty.touch()
        for path in [empty, *(inputs.usual() / name for name in names)]:
            ours.run("fs", "put", path, f"/data/{path.name}")
        ours.run("fs", "chmod", "-R", "o+rX", "/data")
        ours.run("fs", "replicas", "1", "/home")

        def submit(token: str, sources: list[str], output: str, *more: str) -> None:
            reads = [flag for name in sources for flag in ("--input", f"/data/{name}")]
            ours.run("submit", wasmill.module(example), *reads, "--output", output, *more, token=token)

        times = []
        for run in range(1 + runs):
            # A user's second copy of an output need not be stored, so each run has a new user, whose
            # first job only uploads the module.
            token = ours.user(f"user{run}")
            submit(token, [empty.name] * len(names), "nothing")
            times.append(seconds(partial(submit, token, names, "output", *flags)))
        newest = ours.json("job", "ls", "--limit", "1")[0]
        stages = ours.json("job", "show", str(newest["id"]))["summary"]["stages"]
        ours.run("fs", "get", "output", back, token=token)
        digest = peers.digest(back, ordered=workload == "sort")
    os.sync()
    return Measured(statistics.median(times[1:]), sum(stage["tasks"] for stage in stages), digest)


def submit(wasmill: Wasmill) -> Rows:
    yield ["Workload", "Grid", "Wasmill", "Peer", "Its time", "Against it", "Target", "Output"], True
    for workload in wasmill.workloads:
        theirs = wasmill.theirs(peers.ON_JVM, workload)
        rivals = [result for result in theirs if workload not in LARGE or result.engine != "hadoop"]
        for nodes, target in ((0, 3), (NODES, 2)) if workload in LARGE else ((0, 5),):
            ours = measure(wasmill, workload, nodes, runs_of(workload))
            row = [f"`{workload}`", f"{nodes} nodes" if nodes else "`up`", f"{ours.seconds:.3f} s"]
            if wasmill.alone:
                yield [*row, "", "", "", "", ours.digest], True
                continue
            best = min(rivals, key=lambda result: result.seconds)
            ratio, same = best.seconds / ours.seconds, all(result.digest == ours.digest for result in theirs)
            row += [best.engine, f"{best.seconds:.3f} s", f"{ratio:.2f}×", f"{target}×", verdict(same)]
            yield row, same and ratio >= target


def tasks(wasmill: Wasmill) -> Rows:
    yield ["Job", "Tasks", "Time", "Tasks a second", "Peak memory"], True

    def row(job: str, count: int, took: float, memory: str) -> list[str]:
        return [job, f"{count:,}", f"{took:.2f} s", f"{count / took:,.0f}", memory]

    ours = measure(wasmill, "tiny", 0, RUNS, "--reducers", str(REDUCERS))
    title = f"`tiny` with {REDUCERS:,} reducers, on `up`"
    yield row(title, ours.tasks, ours.seconds, ""), ours.tasks / ours.seconds >= 5000
    peaks = []
    for reducers in (100, 1000):
        command = [str(wasmill.target / "release/wasmill-sim"), "scale", str(SIMULATED_MAPS), str(reducers)]
        ran = json.loads(subprocess.check_output(command))
        peaks.append(ran["peak_resident_bytes"])
        growth = peaks[-1] / peaks[0] - 1
        title = f"{ran['maps']:,} maps and {ran['reducers']:,} reducers, simulated"
        memory = f"{peaks[-1] / 1e6:.0f} MB" + (f", {growth:+.0%}" if peaks[1:] else "")
        as_asked = (ran["maps"], ran["reducers"]) == (SIMULATED_MAPS, reducers)
        yield row(title, ran["maps"] + ran["reducers"], ran["seconds"], memory), as_asked and growth < 0.2
