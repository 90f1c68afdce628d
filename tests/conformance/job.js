// The conformance suite's jobs in JavaScript. README.md says what each does.

import { count, emit, emitTo, float, job, origin, param, reverse, sideFile, sorted, sortedBy, words } from "wasmill";

function eachWord(line) {
  for (const word of words(line)) emit(word, 1);
}

function sum(key, values) {
  let total = 0;
  for (const value of values) total += value;
  emit(key, total);
}

const KEYS = [
  "b",
  reverse(1),
  18446744073709551615n,
  10,
  9,
  -9223372036854775808n,
  float(0.5),
  float(-1.5),
  true,
  false,
  ["a", 10],
  ["a", 9],
  ["a", [1, null]],
  { n: 1, s: "x" },
  reverse(2),
  null,
  -1,
  [reverse("a"), 1],
];

function stages() {
  let [prefix, unwanted, unset, lines, groups] = ["", "", "", 0, 0];
  return {
    beforeMap() {
      [prefix, unwanted] = [param("prefix"), sideFile("unwanted.txt")];
      console.log("map is set up");
    },
    map(line) {
      lines++;
      if (line !== unwanted) return emit(prefix + line, 1);
      count("unwanted", 2);
      emitTo("rejects", line);
    },
    afterMap: () => emit("~lines", lines),
    beforeReduce() {
      unset = param("unset") ?? "none";
    },
    reduce(key, values) {
      groups++;
      sum(key, values);
    },
    afterReduce() {
      emitTo("totals", "groups", [groups, unset]);
      count("unwanted", -1);
      console.log("reduce is finished");
    },
  };
}

function failOn(bad, message) {
  return (key) => {
    if (key === bad) throw new Error(message);
    emit(key);
  };
}

const cases = {
  words: { map: eachWord, combiner: "sum" },
  combine: {
    map: eachWord,
    combine(key, values) {
      count("combined");
      sum(key, values);
    },
    reduce: sum,
  },
  stream: {
    map(line) {
      const [key, number] = line.split("\t");
      emit(key, Number(number));
    },
    reduce(key, values) {
      if (key === "first") return emit(key, values.next().value);
      let [seen, total] = [0, 0];
      for (const value of values) [seen, total] = [seen + 1, total + value];
      emit(key, [seen, total]);
    },
  },
  pairs: {
    map: (line) => emit(...line.split("\t", 2)),
    reduce(key, values) {
      for (const value of values) emit(value === undefined ? key : [key, value]);
    },
  },
  secondary: {
    map(line) {
      const [user, time, page] = line.split("\t");
      emit(user, sortedBy(reverse(Number(time)), page));
      emit("times", sorted(Number(time)));
    },
    reduce(key, values) {
      for (const value of values) emit(key, value);
    },
  },
  keys: { map: () => KEYS.forEach((key, number) => emit(key, number)) },
  values: {
    map: () => emit(["k", -3], [-9223372036854775807n, 18446744073709551615n, 0.25, true, null, "é", [1, 2], { n: 7 }]),
    reduce([name, number], values) {
      for (const [low, high, fraction, flag, nothing, text, [a, b], { n }] of values) {
        emit(
          [number - 1, name],
          [low - 1n, high - 1n, fraction * 3, !flag, nothing === null, text, a + b, { m: n + 1 }],
        );
      }
    },
  },
  stages: stages(),
  origin: {
    map: (line) => emit(line, [origin.input, origin.path, origin.partition("day"), origin.isFirst]),
    reducers: 0,
  },
  fields: {
    mapRows(row) {
      const age = row.number("age", null);
      emit(row.string("name"), [age === null ? null : age + 1, row.string("city", null)]);
    },
    reducers: 0,
  },
  rows: { mapRows: (row) => emit(row), reducers: 0 },
  partition: { map: (line) => emit(Number(line)), partition: (key, parts) => key % parts, reducers: 3 },
  total: { map: (line) => emit(Number(line)), order: "total", reducers: 3 },
  fail: { map: failOn("map", "no maps today"), reduce: failOn("reduce", "no reduces today") },
};

export default job(cases[param("case")]);
