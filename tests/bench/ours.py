"""Time `wasmill run` as a whole process, with default settings."""

import shutil
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inputs import usual
from peers import Result, measured, timed

# Each workload's example, and then its inputs.
WORKLOADS = {
    "wordcount": ("wordcount", "text.txt"),
    "smallfiles": ("wordcount", "small"),
    "sort": ("sort", "records.txt"),
    "filter": ("filter", "clicks.tsv"),
    "sessions": ("sessions", "clicks.tsv"),
    "join": ("join", "clicks.tsv", "users.tsv"),
    "tiny": ("wordcount", "tiny.txt"),
}
LARGE = [workload for workload in WORKLOADS if workload != "tiny"]
RUNS = 5
# A row of a table, and whether it meets its target.
Rows = Iterator[tuple[list[str], bool]]


def verdict(same: bool) -> str:
    return "equal" if same else "DIFFERENT"


def runs_of(workload: str) -> int:
    return RUNS if workload in LARGE else 6 * RUNS


@dataclass
class Wasmill:
    target: Path
    output: Path
    # What the parts that stand beside peers are to time, and whether without them.
    workloads: list[str]
    alone: bool

    @property
    def program(self) -> Path:
        return self.target / "release/wasmill"

    def module(self, example: str) -> Path:
        return self.target / f"guests/{example}.wasm"

    def theirs(self, engines: tuple[str, ...], workload: str) -> list[Result]:
        return [] if self.alone else measured(engines, workload, usual())

    def command(self, example: str, inputs: list[Path]) -> list[str]:
        """It lacks only the output's path."""
        command = [self.program, "run", self.module(example)]
        flags = [flag for path in inputs for flag in ("--input", str(path))]
        return [*map(str, command), *flags, "--output"]

    def workload(self, workload: str, data: Path) -> list[str]:
        example, *inputs = WORKLOADS[workload]
        return self.command(example, [data / name for name in inputs])

    def seconds(self, command: list[str], runs: int) -> float:
        """The median after one run to warm up, timed as the peers are. The last run's output stays."""
        shutil.rmtree(self.output, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=self.output.parent) as folder:
            times = timed(Path(folder), 1 + runs, lambda out: subprocess.check_output([*command, out]))
            Path(folder, str(runs)).rename(self.output)
        return statistics.median(times[1:])

    def peak_bytes(self, command: list[str]) -> int:
        """Each process's own peak of resident memory, added up: more than they held at any one time."""
        shutil.rmtree(self.output, ignore_errors=True)
        process = subprocess.Popen([*command, self.output], stdout=subprocess.DEVNULL)
        with watching(process.pid) as peaks:
            if process.wait():
                raise subprocess.CalledProcessError(process.returncode, command)
        return sum(peaks.values())


@contextmanager
def watching(parent: int) -> Iterator[dict[int, int]]:
    peaks: dict[int, int] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            # A process may end while it is being looked at.
            with suppress(OSError, IndexError):
                lists = [path.read_text() for path in Path(f"/proc/{parent}/task").glob("*/children")]
                for pid in [parent, *map(int, " ".join(lists).split())]:
                    peaks[pid] = 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()
