#!/usr/bin/env python
"""A mapper as Hadoop's users write one, with a module of its own."""

import os
import sys

from cleaning import clean

name = os.path.basename(os.environ["mapreduce_map_input_file"])  # noqa: SIM112
for line in sys.stdin:
    sys.stderr.write(f"reporter:counter:lines,{name},1\n")
    for word in line.split():
        print(clean(word), 1, sep="\t")
