"""Measure the grid's store: small files, large files, transfers between nodes, and ten million names."""

import io
import json
import os
import random
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import seaweed
from grid import Grid, grid
from ours import RUNS, Rows, Wasmill, verdict

FOLDER_FILES = 10_000
FOLDERS = 1000
# The last so many folders' files all go in one, which then holds a million.
MERGED = 100


def seconds(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def same(a: Path, b: Path) -> bool:
    return subprocess.run(["diff", "--recursive", "--brief", a, b], check=False).returncode == 0


def floors(wasmill: Wasmill, part: str, file: Path) -> Any:
    return json.loads(subprocess.check_output([wasmill.target / "release/wasmill-bench-floors", part, file]))


def small(wasmill: Wasmill) -> Rows:
    tree = inputs.usual() / "small"
    count = sum(len(names) for _, _, names in os.walk(tree))
    puts, gets, theirs, whole = [], [], [], True
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), nodes=3) as ours:
        for run in range(1 + RUNS):
            token, back = ours.user(f"user{run}"), Path(folder, f"back{run}")
            puts.append(seconds(partial(ours.run, "fs", "put", tree, "small", token=token)))
            gets.append(seconds(partial(ours.run, "fs", "get", "small", back, token=token)))
            whole &= same(tree, back)
        report = ours.json("admin", "fsck")
        whole &= report["replicas"] == 3 * report["blocks"]
    with tempfile.TemporaryDirectory() as folder, seaweed.cluster(Path(folder)) as peer:
        for run in range(3):
            theirs.append(seconds(partial(peer.put, tree, f"run{run}")))
            whole &= peer.count(f"run{run}") == count
    put, get, other = statistics.median(puts[1:]), statistics.median(gets[1:]), min(theirs)
    yield ["", "Time", "Files a second", "Against SeaweedFS", "Read back"], True
    row = ["`fs put`", f"{put:.2f} s", f"{count / put:,.0f}", f"{other / put:.1f}×", verdict(whole)]
    yield row, whole and count / put >= 20_000 and other / put >= 2
    yield ["SeaweedFS", f"{other:.2f} s", f"{count / other:,.0f}", "", ""], True
    yield ["`fs get`", f"{get:.2f} s", f"{count / get:,.0f}", "", ""], True


def large(wasmill: Wasmill) -> Rows:
    yield ["", "Wasmill", "`cp`", "Ratio", "Hashing, zstd and TCP", "Ratio", "Read back"], True
    for name in ("text", "noise"):
        file = inputs.gigabyte() / name
        times: dict[str, list[float]] = {"put": [], "get": [], "cp and sync": [], "cp": []}
        whole = True
        for _ in range(2 * RUNS):
            with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), nodes=0) as ours:
                copy = Path(folder, "copy")
                for key, script in (("cp", 'cp "$0" "$1"'), ("cp and sync", 'cp "$0" "$1" && sync "$1"')):
                    times[key].append(seconds(partial(subprocess.check_call, ["sh", "-c", script, file, copy])))
                    copy.unlink()
                times["put"].append(seconds(partial(ours.run, "fs", "put", file, "/file")))
                times["get"].append(seconds(partial(ours.run, "fs", "get", "/file", copy)))
                whole &= same(file, copy)
        # The best of each: a virtual machine may charge any one run a second for touching fresh memory.
        took = {key: min(runs) for key, runs in times.items()}
        costs = floors(wasmill, "costs", file)
        for command, plain, zstd in (("put", "cp and sync", "compress"), ("get", "cp", "decompress")):
            floor = costs["hash"] + costs[zstd] + costs["transport"]
            to_plain, to_floor = took[command] / took[plain], took[command] / floor
            row = [f"`fs {command}`, {name}", f"{took[command]:.2f} s", f"{took[plain]:.2f} s", f"{to_plain:.2f}×"]
            row += [f"{floor:.2f} s", f"{to_floor:.2f}×", verdict(whole)]
            yield row, whole and (to_plain <= 2 or to_floor <= 1.3)


def transfer(wasmill: Wasmill) -> Rows:
    times = floors(wasmill, "transfer", inputs.gigabyte() / "noise")
    yield ["", "Rate", "Of the bare stream"], True
    for key, title in (
        ("bare", "One bare stream, from memory"),
        ("read", "Blocks from one node's disk to another node, checked"),
        ("copy", "The same, and synced to that node's disk"),
        ("write", "Only writing and syncing them, with no network"),
    ):
        share = times["bare"] / times[key]
        yield [title, f"{times['bytes'] / times[key] / 1e9:.2f} GB/s", f"{share:.0%}"], key != "read" or share >= 0.7


def archives() -> Iterator[tuple[str, bytes]]:
    """Each folder, and its archive. A number and its complement keep the headers' checksums as they are."""
    template = io.BytesIO()
    with tarfile.open(fileobj=template, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for number in range(FOLDER_FILES):
            member = tarfile.TarInfo(f"000x999-{number:05}.log")
            content = f"000x999 is the folder of file {number}\n".encode() * 3
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    for folder in range(FOLDERS):
        yield folder_name(folder), template.getvalue().replace(b"000x999", prefix(folder).encode())


def prefix(folder: int) -> str:
    return f"{folder:03}x{999 - folder:03}"


def folder_name(folder: int) -> str:
    return f"data/{min(folder, FOLDERS - MERGED) // 100}/{min(folder, FOLDERS - MERGED):03}"


def latencies(ours: Grid, folders: int) -> tuple[float, float]:
    """Of `stat` and of a page of 1,000 entries, at places all over the namespace, on one connection."""
    connection, draw = ours.connect(), random.Random(1)

    def median(route: Callable[[str, str], str], count: int) -> float:
        times = []
        for folder in (draw.randrange(folders) for _ in range(count)):
            name = f"{prefix(folder)}-{draw.randrange(FOLDER_FILES - 1000):05}.log"
            start = time.perf_counter()
            ours.ask(connection, "GET", route(folder_name(folder), name))
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    stat = median(lambda folder, name: f"entries/{folder}/{name}", 5000)
    return stat, median(lambda folder, name: f"folders/{folder}?after=/{folder}/{name}", 500)


def names(wasmill: Wasmill) -> Rows:
    yield ["Files", "`stat`", "A page of `ls`", "Restart", "Peak memory"], True
    with tempfile.TemporaryDirectory() as folder, grid(wasmill.program, Path(folder), nodes=1) as ours:
        pending, first = archives(), (0.0, 0.0)

        def put(archive: tuple[str, bytes]) -> None:
            ours.ask(ours.connect(), "PUT", f"archives/{archive[0]}", archive[1])

        for folders, more in ((1, 1), (FOLDERS, FOLDERS - 1)):
            with ThreadPoolExecutor(3) as pool:
                for start in range(0, more, 9):
                    list(pool.map(put, [next(pending) for _ in range(min(9, more - start))]))
            files = ours.json("fs", "du", "/data")["files"]
            # Until the blocks that were written last have been looked at.
            time.sleep(3)
            stat, page = latencies(ours, folders)
            memory, first = ours.peak_bytes(), first if any(first) else (stat, page)

            def restart() -> None:
                ours.lead("coordinator")
                ours.run("fs", "cat", f"/{folder_name(0)}/{prefix(0)}-00000.log")

            back = max(seconds(restart) for _ in range(RUNS))
            row = [f"{files:,}", f"{stat * 1e3:.2f} ms", f"{page * 1e3:.2f} ms", f"{back:.2f} s"]
            flat = stat <= 2 * first[0] and page <= 2 * first[1]
            met = files == folders * FOLDER_FILES and flat and back < 2 and memory < 300e6
            yield [*row, f"{memory / 1e6:.0f} MB"], met
