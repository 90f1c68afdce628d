"""The word count's loop with no SDK: a stream module that keeps its own counts."""

import sys


def main() -> None:
    counts: dict[str, int] = {}
    for line in sys.stdin:
        for word in line.split():
            counts[word] = counts.get(word, 0) + 1
    sys.stdout.writelines(f"{word}\t{count}\n" for word, count in counts.items())


main()
