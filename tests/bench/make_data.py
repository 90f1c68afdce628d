#!/usr/bin/env python3
"""Write the benchmark inputs that docs/performance.md describes."""

import argparse
import random
from pathlib import Path

import numpy as np

MB = 1_000_000
PLAIN = bytes(range(0x20, 0x7F)) + b"\t\n"
SMALL_FILE_BYTES = 8_192
ROWS_PER_CHUNK = 500_000


def write_text(tree: Path, out: Path, size: int, seed: int) -> None:
    """Take real text from `tree`. Only plain ASCII files: every engine reads those alike."""
    paths = sorted(p for p in tree.rglob("*") if p.is_file() and not p.is_symlink())
    random.Random(seed).shuffle(paths)
    small = 0
    with open(out / "text.txt", "wb") as text:
        for path in paths:
            data = path.read_bytes()
            if not data.endswith(b"\n") or data.translate(None, PLAIN):
                continue
            if text.tell() < size:
                text.write(data)
            if len(data) <= SMALL_FILE_BYTES:
                folder = out / "small" / f"{small % 20:02}"
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{small}.txt").write_bytes(data)
                small += 1
    with open(out / "text.txt", "rb") as text:
        for name, length in (("tiny.txt", 1_000), ("text-tenth.txt", size // 10)):
            text.seek(0)
            (out / name).write_bytes(text.read(length) + text.readline())


def write_records(out: Path, size: int, rng: np.random.Generator) -> None:
    with open(out / "records.txt", "wb") as file:
        while (rows := min(ROWS_PER_CHUNK, (size - file.tell()) // 100)) > 0:
            chunk = rng.integers(0x30, 0x7B, (rows, 100), dtype=np.uint8)
            chunk[:, 99] = ord("\n")
            file.write(chunk.tobytes())


def write_clicks(out: Path, size: int, rng: np.random.Generator) -> None:
    users = size // 1_000
    with open(out / "users.tsv", "w") as file:
        for user, country in enumerate(rng.integers(0, 200, users).tolist()):
            file.write(f"u{user}\tc{country}\n")
    with open(out / "clicks.tsv", "w") as file:
        while file.tell() < size:
            n = min(ROWS_PER_CHUNK, size // 100)
            columns = (
                (users * rng.random(n) ** 4).astype(np.int64),  # u0 alone has about 4% of the rows
                rng.integers(1_700_000_000, 1_700_000_000 + 86_400, n),
                rng.zipf(1.3, n) % 1_000_000,
                rng.choice([200, 304, 404, 500, 503], n, p=[0.85, 0.08, 0.05, 0.01, 0.01]),
                rng.integers(100, 100_000, n),
            )
            file.writelines(
                f"u{user}\t{time}\t/catalog/item/{item}?ref=home\t{status}\t{sent}\n"
                for user, time, item, status, sent in zip(*(c.tolist() for c in columns), strict=True)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a large folder of real text files")
    parser.add_argument("out", type=Path)
    parser.add_argument("--mb", type=int, default=500, help="size of each large input")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    rng = np.random.default_rng(args.seed)
    write_text(args.tree, args.out, args.mb * MB, args.seed)
    write_records(args.out, args.mb * MB, rng)
    write_clicks(args.out, args.mb * MB, rng)


if __name__ == "__main__":
    main()
