"""Counts words, with a native combiner."""

from wasmill import Job, emit, words


def count_words(line: str) -> None:
    for word in words(line):
        emit(word, 1)


job = Job(count_words, combiner="sum")
