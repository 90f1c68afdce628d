// The module `wasmill/testing`, which stands in for the engine. testing.d.ts documents it.

import { format } from "node:util";

import { perform } from "../lib/task.js";
import { append, begin, rank, toText, valueOf, world } from "./host.js";
import { bytesOf, itemOf, print, tagged } from "./items.js";

/**
 * @import { Job } from "../index.js"
 * @import * as Testing from "../testing.js"
 * @import { Entry } from "./types.js"
 */

const CONSOLE = /** @type {const} */ (["log", "info", "warn", "error", "debug"]);

/** @type {Promise<unknown>} There is one world, so runs take turns. */
let lastRun = Promise.resolve();

/** @type {typeof Testing.provide} */
export function provide(surroundings) {
  world.surroundings = surroundings;
}

/** @type {typeof Testing.run} */
export function run(job, setting = {}) {
  const outcome = lastRun.then(() => runNow(job, setting));
  lastRun = outcome.catch(() => {});
  return outcome;
}

/** @type {(job: Job<any, any>, setting: Testing.Setting) => Promise<Testing.Outcome>} */
async function runNow(job, setting) {
  const [provided, own] = [world.surroundings, Object.fromEntries(CONSOLE.map((name) => [name, console[name]]))];
  let log = "";
  for (const name of CONSOLE) console[name] = (...values) => void (log += `${format(...values)}\n`);
  world.surroundings = {
    params: { ...provided.params, ...setting.params },
    sideFiles: { ...provided.sideFiles, ...setting.sideFiles },
  };
  [world.emitted, world.counters] = [new Map(), new Map()];
  try {
    const output = printAll(await runStages(job, setting));
    const named = Object.fromEntries([...world.emitted].map(([name, records]) => [name, printAll(records)]));
    return { output, named, counters: Object.fromEntries(world.counters), log };
  } finally {
    begin(false, false, false);
    world.surroundings = provided;
    Object.assign(console, own);
  }
}

/** @type {(job: Job<any, any>, setting: Testing.Setting) => Promise<Entry[]>} */
async function runStages(job, setting) {
  const { params } = world.surroundings;
  /** @type {(name: string, source: Entry[][]) => Promise<Entry[]>} */
  const call = async (name, source) => {
    const isTold = name === "partition" || (name === "map" && job.reducers === 0);
    world.surroundings.params = isTold ? { ...params, WASMILL_PARTS: String(job.reducers ?? 1) } : params;
    world.source = source;
    await perform(job, name);
    const main = world.emitted.get("") ?? [];
    world.emitted.delete("");
    return main;
  };
  await call("describe", []);
  if (!job.map && !job.mapRows) throw new TypeError("a job needs either `map` or `mapRows`");
  if (!job.mapRows !== !setting.rows)
    throw new TypeError("give a job that has `mapRows` rows, and one that has `map` input");
  const mapped = await call(
    "map",
    read(setting).map((record) => [record]),
  );
  if (job.reducers === 0) return mapped;

  let groups = grouped(mapped);
  const { combiner } = job;
  if (combiner) groups = groups.map((records) => [{ key: records[0].key, value: fold(combiner, records) }]);
  if (job.combine) groups = grouped(await call("combine", groups));
  /** @type {Entry[][][]} */
  const parts = Array.from({ length: job.partition ? (job.reducers ?? 1) : 1 }, () => []);
  const chosen = job.partition ? await call("partition", groups) : groups.map(() => ({ key: 0n }));
  for (const [index, { key }] of chosen.entries()) {
    if (typeof key !== "bigint" || !parts[Number(key)]) throw new RangeError(`there is no part ${print(key, 0, true)}`);
    parts[Number(key)].push(groups[index]);
  }
  const output = [];
  for (const part of parts) output.push(job.reduce ? await call("reduce", part) : part.flat());
  return output.flat();
}

/** @type {(setting: Testing.Setting) => Entry[]} */
function read({ input = "", rows }) {
  const given = rows ?? input;
  const isOne = typeof given === "string" || given instanceof Uint8Array || Array.isArray(given);
  return Object.entries(isOne ? { input: given } : given).flatMap(([path, content], input) => {
    const keys = Array.isArray(content) ? content.map((row) => itemOf(row, { takesUndefined: true })) : linesOf(content);
    return keys.map((key, index) => ({ key, origin: { input, path, isFirst: index === 0 } }));
  });
}

/** @param {string | Uint8Array} content */
function linesOf(content) {
  const text = toText(content).replace(/^\ufeff/, "");
  const lines = text.split(/\r\n?|\n/);
  if (!lines.at(-1)) lines.pop();
  return lines.map((line) => bytesOf(line));
}

/** @type {<T>(items: T[], rankOf: (item: T) => string) => T[][]} */
function inOrder(items, rankOf) {
  const groups = new Map();
  for (const item of items) append(groups, rankOf(item), item);
  return [...groups.keys()].sort().map((each) => groups.get(each));
}

/** @param {Entry[]} records */
function grouped(records) {
  return inOrder(records, ({ key }) => rank(key)).map((group) =>
    inOrder(group, ({ secondary }) => (secondary === undefined ? "" : tagged(secondary).toString("hex"))).flat(),
  );
}

/**
 * Exact for integers, and an error on overflow. NaN is above every number.
 * @param {string} combiner @param {Entry[]} records
 */
function fold(combiner, records) {
  return records
    .map((record) => (combiner === "count" ? 1n : numberIn(record)))
    .reduce((a, b) => {
      if (combiner === "min") return b < a || Number.isNaN(a) ? b : a;
      if (combiner === "max") return b > a || Number.isNaN(b) ? b : a;
      const sum = typeof a === "bigint" && typeof b === "bigint" ? a + b : Number(a) + Number(b);
      const [wasFinite, isFinite] = [[a, b], [sum]].map((all) => all.map(Number).every(Number.isFinite));
      const fits = typeof sum === "bigint" ? sum >= -(2n ** 63n) && sum < 2n ** 64n : isFinite || !wasFinite;
      if (!fits) throw new RangeError("the sum overflows 64 bits");
      return sum;
    });
}

/** @param {Entry} record */
function numberIn(record) {
  const value = valueOf(record) ?? null;
  if (typeof value === "number" || typeof value === "bigint") return value;
  const text = value instanceof Buffer ? value.toString().trim() : "";
  if (/^[+-]?\d+$/.test(text)) return BigInt(text);
  if (/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) return Number(text);
  throw new TypeError(`${print(value, 0, true)} is not a number`);
}

/** @param {Entry[]} records */
function printAll(records) {
  const fields = records.map(({ key, secondary, value }) =>
    [key, secondary, value].filter((field) => field !== undefined),
  );
  return fields.map((line) => `${line.map((field) => print(field)).join("\t")}\n`).join("");
}
