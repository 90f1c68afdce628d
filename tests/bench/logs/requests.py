"""Totals a web server's log by day and country. The side file `visitors.json` has each address's country."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime

import wasmill

LINE = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d+) (\d+) (\{.*\})')

with open("visitors.json") as file:
    VISITORS = json.load(file)


def parse(line: str) -> Iterator[tuple[tuple[str, str, str], int]]:
    found = LINE.match(line)
    if not found:
        wasmill.count("unreadable")
        return
    address, time, _, _, _, size, extra = found.groups()
    day = datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC).date()
    yield (day.isoformat(), VISITORS[address]["country"], json.loads(extra)["device"]), int(size)


job = wasmill.Job(parse, combiner="sum")
