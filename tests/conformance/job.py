"""The conformance suite's jobs in Python. README.md says what each does."""

from wasmill import Job, Reverse, Sorted, count, emit, emit_to, log, origin, param, side_file, words


def each_word(line):
    for word in words(line):
        emit(word, 1)


def total(key, values):
    yield key, sum(values)


def counted_total(key, values):
    count("combined")
    return total(key, values)


def numbered(line):
    key, number = line.split("\t")
    return [(key, int(number))]


def first_or_all(key, values):
    if key == "first":
        emit(key, next(values))
    else:
        numbers = list(values)
        emit(key, (len(numbers), sum(numbers)))


def pairs_as_keys(key, values):
    for value in values:
        emit(key if value is None else (key, value))


def clicks(line):
    user, time, page = line.split("\t")
    yield user, Sorted(Reverse(int(time)), page)
    yield "times", Sorted(int(time))


def each_click(key, values):
    return ((key, time if key == "times" else page) for time, page in values)


def keys(_):
    first = ["b", Reverse(1), 2**64 - 1, 10, 9, -(2**63), 0.5, -1.5, True, False, ("a", 10), ["a", 9]]
    for number, key in enumerate([*first, ("a", (1, None)), {"n": 1, "s": "x"}, Reverse(2), None, -1]):
        emit(key, number)
    emit((Reverse("a"), 1), 17)


def values(_):
    emit(("k", -3), (1 - 2**63, 2**64 - 1, 0.25, True, None, "é", (1, 2), {"n": 7}))


def changed_values(key, values):
    name, number = key
    for low, high, fraction, flag, nothing, text, (a, b), inner in values:
        value = (low - 1, high - 1, fraction * 3, not flag, nothing is None, text, a + b, {"m": inner["n"] + 1})
        emit((number - 1, name), value)


class Sieve:
    def __init__(self):
        log("map is set up")
        self.prefix, self.unwanted, self.lines = param("prefix"), side_file("unwanted.txt").decode(), 0

    def map(self, line):
        self.lines += 1
        if line == self.unwanted:
            count("unwanted", 2)
            emit_to("rejects", line)
        else:
            emit(self.prefix + line, 1)

    def finish(self):
        yield "~lines", self.lines


class Totals:
    def __init__(self):
        self.unset, self.groups = param("unset", "none"), 0

    def reduce(self, key, values):
        self.groups += 1
        emit(key, sum(values))

    def finish(self):
        emit_to("totals", "groups", (self.groups, self.unset))
        count("unwanted", -1)
        print("reduce is finished")


def with_origin(line):
    place = origin()
    emit(line, (place.input, place.path, place.partition("day"), place.is_first))


def fields(row):
    age = row.as_int("age")
    emit(row["name"], (None if age is None else age + 1, row["city"]))


def number(line):
    yield int(line)


def failing_map(line):
    if line == "map":
        raise ValueError("no maps today")
    emit(line)


def failing_reduce(key, _):
    if key == "reduce":
        raise ValueError("no reduces today")
    emit(key)


job = {
    "words": Job(each_word, combiner="sum"),
    "combine": Job(each_word, total, combine=counted_total),
    "stream": Job(numbered, first_or_all),
    "pairs": Job(lambda line: emit(*line.split("\t")), pairs_as_keys),
    "secondary": Job(clicks, each_click),
    "keys": Job(keys, mixed_keys=True),
    "values": Job(values, changed_values),
    "stages": Job(Sieve, Totals),
    "origin": Job(with_origin, reducers=0),
    "fields": Job(fields, rows=True, reducers=0),
    "rows": Job(emit, rows=True, reducers=0),
    "partition": Job(number, reducers=3, partition=lambda key, parts: key % parts),
    "total": Job(number, reducers=3, order="total"),
    "fail": Job(failing_map, failing_reduce),
}[param("case")]
