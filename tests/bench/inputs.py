"""Make each benchmark input once, and keep it in the build cache."""

import os
import random
import shutil
import string
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

import make_data

CACHE = Path(os.environ["WASMILL_BUILD_CACHE"]) / "inputs"
USUAL_BYTES = 500 * make_data.MB
SEED = 1


def cached(name: str, make: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not folder.exists():
        print(f"Making {folder}", flush=True)
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        os.sync()
        draft.rename(folder)
    return folder


def linux_tree() -> Path:
    """The Linux source: the folder in $LINUX_TREE, or else Debian's package."""
    if "LINUX_TREE" in os.environ:
        return Path(os.environ["LINUX_TREE"])

    def fetch(folder: Path) -> None:
        script = """
            apt-get download linux-source-6.1 || { apt-get update && apt-get download linux-source-6.1; }
            dpkg-deb -x ./*.deb package && tar xf package/usr/src/linux-source-6.1.tar.xz && rm -r package ./*.deb
        """
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)

    return cached("linux", fetch) / "linux-source-6.1"


def usual() -> Path:
    def make(folder: Path) -> None:
        make_data.write_text(linux_tree(), folder, USUAL_BYTES, SEED)
        write_generated(folder, USUAL_BYTES)

    return cached("usual", make)


def tenfold() -> Path:
    """There is not 5 GB of real text, so each copy has its letters shuffled: the words grow tenfold too."""

    def make(folder: Path) -> None:
        source = usual()
        with open(folder / "text.txt", "wb") as text:
            for copy in range(10):
                table = cipher(copy)
                text.write((source / "text.txt").read_bytes().translate(table))
                for small in (source / "small").glob("*/*"):
                    target = folder / "small" / f"{copy}{small.parent.name}" / small.name
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(small.read_bytes().translate(table))
        write_generated(folder, 10 * USUAL_BYTES)

    return cached("tenfold", make)


def gigabyte() -> Path:
    """A file of text, whose second half is the first with its letters shuffled, and a file of noise."""

    def make(folder: Path) -> None:
        text = (usual() / "text.txt").read_bytes()[:USUAL_BYTES]
        (folder / "text").write_bytes(text + text.translate(cipher(0)))
        (folder / "noise").write_bytes(np.random.default_rng(SEED).bytes(2 * USUAL_BYTES))

    return cached("gigabyte", make)


def cipher(seed: int) -> bytes:
    letters = string.ascii_letters.encode()
    return bytes.maketrans(letters, bytes(random.Random(seed).sample(letters, len(letters))))


def skewed(source: Path) -> Path:
    """Every other click is u0's, and every other record to sort is the same line."""

    def make(folder: Path) -> None:
        shutil.copy(source / "users.tsv", folder)
        for name, program in (
            ("clicks.tsv", 'BEGIN { FS = OFS = "\\t" } NR % 2 { $1 = "u0" } 1'),
            ("records.txt", "NR == 1 { hot = $0 } NR % 2 { $0 = hot } 1"),
        ):
            with open(folder / name, "wb") as file:
                subprocess.run(["awk", program, source / name], stdout=file, check=True)

    return cached(f"{source.name}-skewed", make)


def write_generated(folder: Path, size: int) -> None:
    rng = np.random.default_rng(SEED)
    make_data.write_records(folder, size, rng)
    make_data.write_clicks(folder, size, rng)
