"""Emits records of every type, from the seed on each line, and prints them as the reduce reads them."""

import random

from wasmill import Job, Reverse, Sorted, param

PLAIN = [None, True, False, 0, -1, 255, -256, 2**63, -(2**63), 0.5, -1e300, float("inf"), "", "a\0", "é\udcff", b"\0"]


def item(rng, depth=0):
    kind = int(rng.random() * (7 if depth < 3 else 3))
    if kind < 3:
        return PLAIN[int(rng.random() * len(PLAIN))]
    parts = [item(rng, depth + 1) for _ in range(int(rng.random() * 3))]
    return [parts, tuple(parts), Reverse(parts), {f"n{at}": part for at, part in enumerate(parts)}][kind - 3]


def records(line):
    rng = random.Random(int(line))
    for _ in range(5):
        yield item(rng), item(rng)
        yield "sorted", Sorted(item(rng), item(rng))


job = Job(records, lambda key, values: [ascii((key, list(values)))], binary=bool(param("binary")), mixed_keys=True)
