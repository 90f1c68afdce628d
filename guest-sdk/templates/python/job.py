"""Counts words."""

import wasmill


def count_words(line: str) -> None:
    for word in wasmill.words(line):
        wasmill.emit(word, 1)


job = wasmill.Job(count_words, combiner="sum")
