"""Measure Wasmill beside its peers, and print the tables of docs/performance.md.

Exits with status 1 if any output differs from a peer's, or any target is missed.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import duckdb

import console
import formats
import inputs
import jobs
import languages
import peers
import store
import tenants
from ours import LARGE, RUNS, WORKLOADS, Rows, Wasmill, runs_of, verdict


def beside(engines: tuple[str, ...], wasmill: Wasmill) -> Rows:
    data = inputs.usual()
    yield ["Workload", "Wasmill", *engines, "Against the fastest", "Output"], True
    for workload in wasmill.workloads:
        theirs = {result.engine: result for result in wasmill.theirs(engines, workload)}
        seconds = wasmill.seconds(wasmill.workload(workload, data), runs_of(workload))
        digest = peers.digest(wasmill.output, ordered=workload == "sort")
        times = [f"{theirs[engine].seconds:.3f} s" if engine in theirs else "" for engine in engines]
        row = [f"`{workload}`", f"{seconds:.3f} s", *times]
        if wasmill.alone:
            yield [*row, "", digest], True
            continue
        same = all(result.digest == digest for result in theirs.values())
        ratio = min(result.seconds for result in theirs.values()) / seconds
        yield [*row, f"{ratio:.2f}×", verdict(same)], same and (ratio >= 1 or workload not in LARGE)


def native(wasmill: Wasmill) -> Rows:
    command = [wasmill.target / "release/wasmill-bench-native", wasmill.module("wordcount")]
    times = json.loads(subprocess.check_output([*command, inputs.usual() / "text.txt"]))
    ratio = times["sandboxed"] / times["native"]
    yield ["In the sandbox", "Native", "Ratio"], True
    yield [f"{times['sandboxed']:.2f} s", f"{times['native']:.2f} s", f"{ratio:.2f}×"], ratio <= 1.3


def scale(wasmill: Wasmill) -> Rows:
    even = (inputs.usual(), inputs.tenfold())
    skewed = (inputs.skewed(even[0]), inputs.skewed(even[1]))
    cases = [(workload, "", even) for workload in LARGE]
    cases += [(workload, ", one key half the data", skewed) for workload in ("sort", "sessions", "join")]
    yield ["Workload", "Usual size", "Ten times", "Growth", "Memory", "Output"], True
    for workload, note, (small, large) in cases:
        before = wasmill.seconds(wasmill.workload(workload, small), RUNS)
        after = wasmill.seconds(wasmill.workload(workload, large), RUNS)
        memory = wasmill.peak_bytes(wasmill.workload(workload, large))
        with tempfile.TemporaryDirectory(dir=wasmill.output.parent) as theirs:
            peers.duck(workload, large, Path(theirs), 1)
            same = checksum(wasmill.output, workload == "sort") == checksum(Path(theirs) / "0", workload == "sort")
        os.sync()
        growth = after / before
        row = [f"`{workload}`{note}", f"{before:.2f} s", f"{after:.2f} s", f"{growth:.1f}×", f"{memory / 1e6:.0f} MB"]
        yield [*row, verdict(same)], same and growth <= 12 and memory < 1.5e9
    # A sort's shuffle is its input again, so this is as well as the machine lets its writing scale.
    before, after = (plain_write(size, wasmill.output.parent) for size in (inputs.USUAL_BYTES, 10 * inputs.USUAL_BYTES))
    yield (
        ["Only writing so many bytes, unsynced", f"{before:.2f} s", f"{after:.2f} s", f"{after / before:.1f}×", "", ""],
        True,
    )


def plain_write(size: int, folder: Path) -> float:
    def write(_: Path) -> None:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines([bytes(1 << 20)] * (size >> 20))

    return statistics.median(peers.timed(folder, 1 + RUNS, write)[1:])


def tree(wasmill: Wasmill) -> Rows:
    """Counts the words of the Linux source as it is unpacked, and again in plain Python."""
    root = inputs.linux_tree()
    seconds = wasmill.seconds(wasmill.command("wordcount", [root]), RUNS)
    expected: Counter[bytes] = Counter()
    files = size = 0
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name[0] not in "._"]
        # Every link in the tree leads to a file or a folder within it.
        paths = [Path(folder, name) for name in names if name[0] not in "._"]
        for content in (path.read_bytes() for path in paths if not path.is_symlink()):
            files, size = files + 1, size + len(content)
            text = content.removeprefix(b"\xef\xbb\xbf").translate(bytes.maketrans(b"\t\r\n", b"   "))
            expected.update(filter(None, text.split(b" ")))
    lines = [line for part in wasmill.output.glob("part-*") for line in part.read_bytes().split(b"\n")[:-1]]
    same = len(lines) == len(expected) and all(
        expected[word] == int(count) for word, count in (line.split(b"\t") for line in lines)
    )
    yield ["Files", "Size", "Different words", "Wasmill", "Output"], True
    yield [f"{files:,}", f"{size / 1e9:.2f} GB", f"{len(lines):,}", f"{seconds:.2f} s", verdict(same)], same


def checksum(folder: Path, ordered: bool) -> object:
    """Like `peers.digest`, without sorting gigabytes."""
    if ordered:
        digest = hashlib.sha256()
        for part in sorted(folder.glob("part-*")):
            with open(part, "rb") as file:
                while block := file.read(1 << 24):
                    digest.update(block)
        return digest.hexdigest()
    options = "columns={'line': 'string'}, delim=chr(1), quote='', escape='', header=false, auto_detect=false"
    return duckdb.execute(
        f"select count(*), sum(hash(line)) from read_csv(?, {options})", [f"{folder}/part-*"]
    ).fetchone()


PARTS: dict[str, Callable[[Wasmill], Rows]] = {
    "workloads": lambda wasmill: beside(("duckdb",), wasmill),
    "native": native,
    "tree": tree,
    "scale": scale,
    "jvm": lambda wasmill: beside(peers.ON_JVM, wasmill),
    "formats": formats.speed,
    "readback": formats.read_back,
    "python": languages.python,
    "languages": languages.word_counts,
    "logs": languages.log_parser,
    "submit": jobs.submit,
    "tasks": jobs.tasks,
    "placements": tenants.placements,
    "shares": tenants.shares,
    "crowd": tenants.crowd,
    "flood": tenants.flood,
    "pages": console.pages,
    "small": store.small,
    "large": store.large,
    "transfer": store.transfer,
    "names": store.names,
}
CAPTIONS = {"submit": jobs.SUBMIT_CAPTION}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the folder that `make build` filled")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; all by default")
    tuning = parser.add_argument_group("for the parts workloads, jvm, formats and submit")
    tuning.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="only these")
    tuning.add_argument("--alone", action="store_true", help="run no peer, check no target, and show each digest")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    inputs.CACHE.mkdir(parents=True, exist_ok=True)
    missed = []
    with tempfile.TemporaryDirectory(dir=inputs.CACHE) as scratch:
        # The peers write where we do.
        os.environ["TMPDIR"] = tempfile.tempdir = scratch
        os.chdir(scratch)
        wasmill = Wasmill(args.target, Path(scratch) / "output", args.workloads, args.alone)
        for part in args.parts or PARTS:
            print(f"\n{part}\n", flush=True)
            if part in CAPTIONS:
                print(f"{CAPTIONS[part]}\n", flush=True)
            for index, (row, met) in enumerate(PARTS[part](wasmill)):
                print(f"| {' | '.join(row)} |" + ("" if index else "\n" + "|---" * len(row) + "|"), flush=True)
                missed += [] if met else [f"{part}: {row[0]}"]
    if missed:
        sys.exit(f"\nMissed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
