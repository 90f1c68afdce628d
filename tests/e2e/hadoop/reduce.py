#!/usr/bin/python3
"""Adds up each word's counts, and keeps the totals that reach its argument."""

import sys
from itertools import groupby

least = int(sys.argv[1]) if len(sys.argv) > 1 else 0
for word, pairs in groupby((line.split("\t") for line in sys.stdin), lambda pair: pair[0]):
    total = sum(int(count) for _, count in pairs)
    if total >= least:
        print(f"{word}\t{total}")
