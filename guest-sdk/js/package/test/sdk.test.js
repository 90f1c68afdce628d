// The SDK under Node.js. tests/e2e/javascript.rs checks that the interpreter agrees with it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { count, emit, emitTo, float, job, origin, param, reverse, sideFile, sortedBy, toBytes, toText } from "wasmill";
import { provide, run } from "wasmill/testing";

import { itemOf, print, tagged } from "../node/items.js";

test("keys agree with the vectors", () => {
  const lines = readFileSync(new URL("../../../abi/vectors.tsv", import.meta.url), "utf8").split("\n");
  const vectors = lines.filter((line) => line && !line.startsWith("#")).map((line) => line.split("\t"));
  const revive = (_, value) => {
    if (value?.f) return float(Number(value.f.replace("inf", "Infinity")));
    return value?.r ? reverse(value.r) : value?.exact ? BigInt(value.exact) : value;
  };
  assert.ok(vectors.length >= 35);
  for (const [json, hex, text] of vectors) {
    const item = itemOf(JSON.parse(json.replace(/^-?\d+$/, '{"exact": "$&"}'), revive));
    assert.equal(tagged(item).toString("hex"), hex, json);
    assert.equal(print(item === 0 ? 0 : item), text.replaceAll("\\t", "\t").replaceAll("\\0", "\0"), json);
  }
});

test("any bytes come back from a string, and UTF-8 is read as such", () => {
  const alphabet = [0, 0x41, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xb2, 0xbf, 0xc0, 0xc3, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xff];
  let state = 1;
  const roll = (sides) => (state = (state * 48271) % 2147483647) % sides;
  for (let round = 0; round < 5000; round++) {
    const bytes = Uint8Array.from({ length: roll(6) }, () => alphabet[roll(alphabet.length)]);
    assert.deepEqual(toBytes(toText(bytes)), bytes);
    const readable = Buffer.from(bytes).toString();
    if (!readable.includes("\ufffd")) assert.equal(toText(bytes), readable);
  }
});

test("a run has parameters, side files, origins, counters, named outputs and a log", async () => {
  const map = (line) => {
    count("lines", 2n);
    console.log("%s!", line);
    emitTo("seen", line, [origin.input, origin.isFirst, origin.partition("DAY")]);
    emit(param("prefix") + sideFile("middle") + line);
  };
  provide({ params: { prefix: "<" } });
  assert.equal(param("prefix"), "<");
  const setting = { input: { a: "z\r\ny\n", "day=%C3%A9%4/b": "x" }, sideFiles: { middle: "-" } };
  assert.deepEqual(await run(job({ map }), setting), {
    output: "<-x\n<-y\n<-z\n",
    named: { seen: "z\t0\ttrue\t\ny\t0\tfalse\t\nx\t1\ttrue\té%4\n" },
    counters: { lines: 6 },
    log: "z!\ny!\nx!\n",
  });
});

test("values come by their secondary keys, and keys by their parts", async () => {
  const clicks = job({
    map: (line) => emit(line.length, sortedBy(reverse(line), float(1))),
    partition: (key, parts) => key % parts,
    reducers: 2,
    reduce(key, values) {
      for (const value of values) emit(key, [values.secondary, value]);
    },
  });
  assert.equal((await run(clicks, { input: "a\nbb\nc\n" })).output, "2\tbb\t1\n1\tc\t1\n1\ta\t1\n");
});

test("native combiners are exact, or fail", async () => {
  const fold = async (combiner, input) => (await run({ map: (line) => emit("k", line), combiner }, { input })).output;
  const wanted = { sum: "18446744073709551614", count: "3", min: "-2", max: "18446744073709551615" };
  for (const [combiner, number] of Object.entries(wanted)) {
    assert.equal(await fold(combiner, "-2\n18446744073709551615\n1"), `k\t${number}\n`);
  }
  assert.equal(await fold("sum", "1.5\n0.5"), "k\t2.0\n");
  await assert.rejects(fold("sum", "1\n18446744073709551615"), /overflows/);
  await assert.rejects(fold("sum", "one"), /"one" is not a number/);
});

test("a row's fields are read as what is asked for, or refused by name", async () => {
  const read = async (method, value, ...otherwise) => {
    const mapRows = (row) => emit(row[method]("age", ...otherwise));
    return (await run({ mapRows, reducers: 0 }, { rows: [{ Age: value }] })).output.trimEnd();
  };
  assert.equal(await read("number", " 1e3 "), "1000");
  assert.equal(await read("number", " ", -1), "-1");
  assert.equal(await read("bigint", "9007199254740993"), "9007199254740993");
  assert.equal(await read("boolean", "TRUE"), "true");
  assert.equal(await read("string", null, "none"), "none");
  for (const bad of ["", null, "0x10", "1x", true])
    await assert.rejects(read("number", bad), /"age": expected a number/);
  await assert.rejects(read("bigint", 0.5), /expected an integer, and found 0.5/);
  await assert.rejects(run({ mapRows: (row) => row.get("c") }, { rows: [{ a: 1, b: 2 }] }), /the row has "a", "b"/);
});

test("only rows of JSON Lines may lack a field, even once they are kept", async () => {
  const kept = [];
  const afterMap = () => kept.splice(0).forEach((row) => emit(row.number("age", -1)));
  const ages = { mapRows: (row) => kept.push(row), afterMap, reducers: 0 };
  const rows = { "a.jsonl": [{ AGE: 1 }, { age: 2 }], "b.csv": [{ AGE: 3 }] };
  assert.equal((await run(ages, { rows })).output, "-1\n2\n3\n");
  await assert.rejects(run(ages, { rows: { "b.csv": [{ a: 1 }] } }), /there is no field "age"/);
});

test("lines end as in a real run", async () => {
  const input = "\ufeffx\ry\r\n\r\r\n\ufeffz\r";
  assert.equal((await run({ map: (line) => emit(line), reducers: 0 }, { input })).output, "x\ny\n\n\n\ufeffz\n");
});

test("a fraction in a key is refused only if it is to be sorted", async () => {
  const map = () => emit(1.5, param("WASMILL_PARTS") ?? null);
  assert.equal((await run({ map, reducers: 0 }, { input: "a" })).output, "1.5\t0\n");
  await assert.rejects(run({ map, reducers: 1 }, { input: "a" }), /a key holds 1.5/);
});

test("a function that returns its output is refused, and one that returns things by the way is not", async () => {
  const [input, seen, map] = ["a\nb\n", new Set(), (line) => emit(line, 1)];
  const sum = async (_, values) => [...values].reduce((a, b) => a + b);
  const refused = (job, name, setting = { input }) =>
    assert.rejects(run(job, setting), new RegExp(`\`${name}\` returned values.*call emit`));
  await refused({ map: (line) => [[line, 1]], beforeMap: () => emit("header") }, "map");
  await refused({ mapRows: (row) => row }, "mapRows", { rows: [{ a: 1 }] });
  await refused({ map, combine: sum }, "combine");
  await refused({ map, reduce: sum }, "reduce");
  let lines = 0;
  for (const [job, output] of [
    [{ map: (line) => line === "c" && map(line) }, ""],
    [{ map: (line) => (line === "c" ? emit(line) : ++lines) }, ""],
    [{ map: (line) => (line === "b" ? map(line) : ++lines) }, "b\t1\n"],
    [{ map: () => [].map(map) }, ""],
    [{ map: (line) => seen.add(line) }, ""],
    [{ map: () => ++lines, afterMap() {} }, ""],
  ]) {
    assert.equal((await run(job, { input })).output, output);
  }
});

test("undefined is refused, unless it is passed on", async () => {
  const output = async (map, reduce) => (await run({ map, reduce }, { input: "a" })).output;
  const [bare, refused] = [(line) => emit(line), (map, message) => assert.rejects(output(map), message)];
  await refused((line) => emit(line[5], 1), /the key is undefined/);
  await refused(() => emit(), /the key is undefined/);
  await refused((line) => emitTo("other", line, line[5]), /the value is undefined/);
  await refused((line) => emit([line, line[5]]), /holds undefined/);
  await refused((line) => emit(line, { user: line.user }), /holds undefined/);
  await refused((line) => emit(line, sortedBy(1, line[5])), /holds undefined/);
  assert.equal(await output((line) => emit(line, null)), "a\t\n");
  const passOn = (key, [value]) => (emit(key, value), emit(key, { value }));
  assert.equal(await output(bare, passOn), 'a\na\t{"value":null}\n');
  const [measure, invert] = [(key, values) => emit(key, values.length), (key, [value]) => emit(value, key)];
  await assert.rejects(output(bare, measure), /the value is undefined/);
  await assert.rejects(output(bare, invert), /the key is undefined/);
});

test("a job that cannot be meant is refused", () => {
  const map = () => {};
  assert.throws(() => job({ map, mapRows: map }), /both `map` and `mapRows`/);
  assert.throws(() => job({ map, reducer: map }), /`reducer` means nothing/);
  assert.throws(() => job({ *map() {} }), /cannot yield/);
  assert.throws(() => job({ map, combiner: "mean" }), /one of sum, count, min, max/);
  assert.throws(() => job({ map, combiner: "sum", combine: map }), /cannot have both/);
});
