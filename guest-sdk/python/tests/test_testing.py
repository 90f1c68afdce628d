"""`wasmill.testing` gives what a real run does. The end-to-end tests compare the two on random records."""

import json
import os
from pathlib import Path

import pytest

import wasmill
from wasmill import Job, Reverse, Sorted, emit
from wasmill._items import copy, tagged
from wasmill.testing import File, run


def item_of(vector):
    match vector:
        case {"f": text}:
            return float(text)
        case {"r": item}:
            return Reverse(item_of(item))
        case {"o": item}:
            return {"o": item_of(item)}
        case list():
            return [item_of(item) for item in vector]
    return vector


def test_keys_have_the_bytes_of_the_vectors():
    lines = (Path(__file__).parents[2] / "abi/vectors.tsv").read_text().splitlines()
    vectors = [line.split("\t") for line in lines if not line.startswith("#")]
    assert len(vectors) > 30
    for vector, wanted, _ in vectors:
        assert tagged(copy(item_of(json.loads(vector)), False)).hex() == wanted, vector


def test_a_native_combiner_folds():
    def words(line):
        return [(word, "2") for word in wasmill.words(line)]

    for combiner, wanted in ("sum", 4), ("count", 2), ("max", 2):
        assert run(Job(words, combiner=combiner), "b a\tb\r\n").records[1] == ("b", wanted)


def test_a_sum_may_overflow_and_nan_is_largest():
    with pytest.raises(OverflowError):
        run(Job(lambda line: emit("k", 2**63), combiner="sum"), "a\nb")
    assert str(run(Job(lambda line: emit("k", line), combiner="max"), "\ufeff1\rnan\n2").records) == "[('k', nan)]"


def test_a_field_is_one_field_in_any_letter_case():
    def shout(row):
        row["user"] = row["user"].upper()
        emit(("user" in row, row.pop("age")), row)

    assert run(Job(shout, rows=True), [{"User": "ada", "AGE": 3}]).records == [((True, 3), {"User": "ADA"})]


def test_a_method_that_would_never_run_is_refused():
    with pytest.raises(TypeError, match="give reduce=Both too"):
        Job(type("Both", (), {"map": print, "reduce": print}))


def test_only_json_may_lack_a_field():
    job = Job(lambda row: emit(row["user"]), rows=True)
    assert run(job, [{"User": "ada"}], File("a.jsonl", [{"User": "bob"}])).records == [(None, None), ("ada", None)]
    with pytest.raises(KeyError, match="the row has 'name'"):
        run(job, [{"name": "ada"}])


def test_values_come_sorted_and_as_they_were_emitted():
    def clicks(line):
        time, page = line.split()
        yield "ada", Sorted(Reverse(int(time)), [page])

    def pages(user, clicks):
        yield user, [(time.item, page) for time, page in clicks]

    assert run(Job(clicks, pages), "9 a\n10 b\n").records == [("ada", ((10, ("b",)), (9, ("a",))))]


def test_a_task_has_its_set_up_files_parameters_counters_log_and_outputs():
    class Sieve:
        def __init__(self):
            self.unwanted = Path("lists/unwanted").read_text()

        def map(self, line):
            if line == self.unwanted:
                wasmill.count("unwanted")
                wasmill.emit_to("rejects", line)
            else:
                yield line, wasmill.origin().partition("day")

        def finish(self):
            print("limit", wasmill.param("limit"))

    before = os.getcwd()
    lines = File("day=1%2F2/a", "z\nspam\ny")
    outcome = run(Job(Sieve, reducers=0), lines, params={"limit": 3}, files={"lists/unwanted": "spam"})
    assert outcome.records == [("z", "1/2"), ("y", "1/2")]
    assert (outcome.named, outcome.counters) == ({"rejects": [("spam", None)]}, {"unwanted": 1})
    assert (outcome.log, os.getcwd(), wasmill.param("limit")) == ("limit 3\n", before, None)


def test_rows_and_parts():
    job = Job(lambda row: emit(row.as_int("n")), rows=True, reducers=2, partition=lambda key, parts: key % parts)
    assert [key for key, _ in run(job, [{"n": "3"}, {"n": 10}, {"n": 2.0}]).records] == [2, 10, 3]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda line: emit({1}), "set cannot be emitted"),
        (lambda line: emit(1 << 64), "more than 64 bits"),
        (lambda line: emit(Sorted(1)), "Sorted is a whole value"),
        (lambda line: [(("a", 10), 1), (("b", Reverse(2.5)), 1)], "mix int and float"),
        (lambda line: [("k", Sorted(2.5)), ("k", Sorted(3))], "mix int and float"),
        (lambda line: wasmill.emit_to("Bad Rows", line), "cannot be named"),
        (lambda line: (line, 1), "yields its records"),
        (lambda line: [(1, 2, 3)], "not 3 items"),
    ],
)
def test_what_the_host_would_refuse_is_refused(function, words):
    with pytest.raises((TypeError, OverflowError, ValueError), match=words):
        run(Job(function), "a")
