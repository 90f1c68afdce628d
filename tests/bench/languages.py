"""Measure the SDKs: Python beside PySpark, each word count beside its bare loop, and Python within default limits."""

import json
import random
import statistics
import subprocess
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from pathlib import Path

import inputs
import peers
from grid import grid
from ours import RUNS, Rows, Wasmill, runs_of, verdict
from store import seconds

MB = 1_000_000
# Each language's example, its input, and its bare loop with the flags that go before that.
WORD_COUNTS: dict[str, tuple[str, str, list[str]]] = {
    "Rust": ("wordcount.wasm", "text.txt", ["wordcount-rust.wasm"]),
    "C": ("wordcount-c.wasm", "text.txt", ["wordcount-c.wasm"]),
    "Go": ("wordcount-go.wasm", "text.txt", ["wordcount-go.wasm"]),
    "JavaScript": ("wordcount.js", "text-tenth.txt", ["wordcount-js.wasm"]),
    "Python": ("wordcount.py", "text-tenth.txt", ["--combiner", "sum", "--mapper", "wordcount.py"]),
}


def command(wasmill: Wasmill, *words: str | Path) -> list[str]:
    return [str(wasmill.program), "run", *map(str, words), "--output"]


def on_a_grid(wasmill: Wasmill, text: Path, runs: int) -> tuple[float, str]:
    """The median after one run to warm up, and the output's digest."""
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), 0) as ours:
        ours.run("fs", "put", text, "text")
        submit = partial(ours.run, "submit", wasmill.target / "guests/wordcount.py", "--input", "text", "--output")
        times = [seconds(partial(submit, f"counts{run}")) for run in range(1 + runs)]
        ours.run("fs", "get", "counts0", Path(folder, "back"))
        return statistics.median(times[1:]), peers.digest(Path(folder, "back"), ordered=False)


def python(wasmill: Wasmill) -> Rows:
    yield ["Workload", "By", "Wasmill", "PySpark", "Against it", "Target", "Output"], True
    for workload, name in ("python", "text-tenth.txt"), ("tiny", "tiny.txt"):
        text, runs = inputs.usual() / name, RUNS if workload == "python" else runs_of(workload)
        local = wasmill.seconds(command(wasmill, wasmill.target / "guests/wordcount.py", "--input", text), runs)
        ours = {"`run`": (local, peers.digest(wasmill.output, ordered=False)), "`up`": on_a_grid(wasmill, text, runs)}
        (peer,) = peers.measured(("pyspark" if workload == "python" else "duckdb",), workload, inputs.usual())
        for way, (took, digest) in ours.items():
            same, ratio = digest == peer.digest, peer.seconds / took
            if workload == "python":
                against, met = [f"{peer.seconds:.2f} s", f"{ratio:.2f}×", "2×"], ratio >= 2
            else:
                against, met = (["", "", "0.1 s"], took < 0.1) if way == "`up`" else ([""] * 3, True)
            yield [f"`{workload}`", way, f"{took:.3f} s", *against, verdict(same)], same and met


def word_counts(wasmill: Wasmill) -> Rows:
    yield ["Language", "Input", "With the SDK", "Bare loop", "Overhead", "Fuel a byte", "Output"], True
    for language, (example, name, (*flags, loop)) in WORD_COUNTS.items():
        text = inputs.usual() / name
        size, times, digests = text.stat().st_size, [], []
        bare = command(wasmill, *flags, wasmill.target / "bare" / loop, "--input", text)
        with_sdk = command(wasmill, wasmill.target / "guests" / example, "--input", text)
        for job in bare, with_sdk:
            times.append(wasmill.seconds(job, RUNS))
            digests.append(peers.digest(wasmill.output, ordered=False))
        fuel = summary(with_sdk, wasmill.output)["fuel"] / size
        overhead, same = times[1] / times[0] - 1, digests[0] == digests[1]
        speeds = [f"{size / MB / took:.0f} MB/s" for took in reversed(times)]
        row = [language, f"{size / MB:.0f} MB", *speeds, f"{overhead:+.0%}", f"{fuel:.0f}", verdict(same)]
        yield row, same and overhead <= 0.25


def summary(job: list[str], output: Path) -> dict[str, float]:
    report: dict[str, float] = json.loads(subprocess.check_output([*job, output, "--overwrite", "--json"]))
    return report


def log_parser(wasmill: Wasmill) -> Rows:
    """A job that passed a limit would fail, and end the benchmark."""
    folder, script = inputs.cached("logs", write_logs), Path(__file__).with_name("logs") / "requests.py"
    yield ["Input", "Side file", "Time", "Fuel", "A task's memory", "Output"], True
    for name in "1 KB", "100 MB":
        job = command(wasmill, script, "--file", folder / "visitors.json", "--input", folder / name)
        report = summary(job, wasmill.output)
        same = peers.digest(wasmill.output, ordered=False) == peers.digest(folder / f"{name} totals", ordered=False)
        side = f"{(folder / 'visitors.json').stat().st_size / MB:.0f} MB"
        used = [f"{report['fuel'] / 1e9:.0f} billion", f"{report['peak_guest_memory'] / MB:.0f} MB"]
        yield [name, side, f"{report['seconds']:.1f} s", *used, verdict(same)], same


def write_logs(folder: Path) -> None:
    """Two logs, the totals of each, and the side file."""
    rng, start = random.Random(inputs.SEED), datetime(2026, 3, 1, tzinfo=UTC)
    visitors = {
        f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}": {
            "country": f"c{rng.randrange(200)}",
            "city": f"city {rng.randrange(100_000)}",
            "network": rng.randrange(1 << 16),
            "place": [round(rng.uniform(-90, 90), 3), round(rng.uniform(-180, 180), 3)],
        }
        for number in range(500_000)
    }
    (folder / "visitors.json").write_text(json.dumps(visitors))
    addresses = list(visitors)
    for name, size in ("1 KB", 1000), ("100 MB", 100 * MB):
        totals: Counter[str] = Counter()
        with open(folder / name, "w") as log:
            while size > 0:
                address, device, sent = rng.choice(addresses), rng.choice(["phone", "desk"]), rng.randrange(100_000)
                time = start + timedelta(seconds=rng.randrange(30 * 86_400))
                local = time.astimezone(timezone(timedelta(hours=rng.randrange(-11, 12))))
                request, extra = f"GET /page/{rng.randrange(10**6)} HTTP/1.1", json.dumps({"device": device})
                size -= log.write(f'{address} - - [{local:%d/%b/%Y:%H:%M:%S %z}] "{request}" 200 {sent} {extra}\n')
                totals[f"{time.date()}\t{visitors[address]['country']}\t{device}"] += sent
        (folder / f"{name} totals").mkdir()
        (folder / f"{name} totals/part-0").write_text("".join(f"{key}\t{sent}\n" for key, sent in totals.items()))
