// The module `#host` under Node.js, over records that testing.js holds. The interpreter's host.c is its twin.

import { refusal, Sorted } from "../lib/values.js";
import { bytesOf, itemOf, revive, tagged, textOf } from "./items.js";

/**
 * @import { Entry, Item, Members, Origin } from "./types.js"
 * @import { Surroundings } from "../testing.js"
 * @typedef {Members} Cells
 */

export const world = {
  /** @type {Surroundings} */
  surroundings: {},
  /** @type {Entry[][]} Groups, or else one record in each. */
  source: [],
  /** @type {Map<string, Entry[]>} By the output's name. */
  emitted: new Map(),
  /** @type {Map<string, number>} */
  counters: new Map(),
};

let [mayEmit, isSorting, isCombining] = [false, false, false];
/** Whether the task has read a record with no value. Only then is `undefined` something to pass on, and no mistake. */
let takesUndefined = false;
/** What the calls of the job's function have done so far. */
let [hasEmitted, hasReturned] = [false, false];
/** @type {Origin | undefined} */
let origin;
/** @type {{ key: unknown, item: Item } | undefined} */
let group;
/** @type {WeakSet<Cells>} A row may be kept, and so outlast its origin. */
const openRows = new WeakSet();

/** @type {(mayEmit: boolean, isSorting: boolean, isCombining: boolean) => void} */
export function begin(...flags) {
  [mayEmit, isSorting, isCombining, takesUndefined, origin, group] = [...flags, false, undefined, undefined];
}

/** @type {(key: unknown, value?: unknown, ...more: unknown[]) => void} */
export const emit = (...record) => emitTo("", ...record);

/** @type {(output: string, key: unknown, value?: unknown, ...more: unknown[]) => void} */
export function emitTo(output, ...record) {
  const [key, value] = record;
  if (record.length > 2 || !mayEmit) throw refusal(record.length > 2 ? "arguments" : "idle");
  if (key === undefined) throw refusal("key");
  if (value === undefined && record.length === 2 && !takesUndefined) throw refusal("value");
  hasEmitted = true;
  const ordered = { isChecked: isSorting && !string(output), takesUndefined };
  const isOwn = group && (isCombining || Object(key) !== key) && Object.is(key, group.key);
  const rest = value instanceof Sorted ? value.value : value;
  append(world.emitted, output, {
    key: withOneZero(group && isOwn ? group.item : itemOf(key, ordered)),
    secondary: value instanceof Sorted ? withOneZero(itemOf(value.item, ordered)) : undefined,
    value: rest === undefined ? undefined : itemOf(rest, { takesUndefined }),
  });
}

/** Whether the function has returned something like output, and emitted nothing, since this was last asked. */
export function onlyReturned() {
  const answer = hasReturned && !hasEmitted;
  [hasEmitted, hasReturned] = [false, false];
  return answer;
}

/** @type {(visit: (line: string) => unknown, job: object) => Promise<void>} */
export const eachLine = (visit, job) => eachRecord((line) => visit.call(job, revive(line)));

/** @type {(visit: (cells: Cells) => unknown) => Promise<void>} */
export const eachRow = (visit) =>
  eachRecord((row) => {
    const cells = /** @type {Cells} */ (row);
    if (path().endsWith(".jsonl")) openRows.add(cells);
    return visit(cells);
  });

/** @type {(visit: (key: any) => unknown) => Promise<void>} */
export const eachKey = (visit) =>
  eachRecord(async (key) => append(world.emitted, "", { key: itemOf(await visit(revive(key))) }));

/** @type {(visit: (key: any, values: any) => unknown, job: object) => Promise<void>} */
export async function eachGroup(visit, job) {
  for (const records of world.source) {
    const own = (group = { key: revive(records[0].key), item: records[0].key });
    let read = 0;
    /** @param {number} index */
    const at = (index) => {
      if (group !== own) throw refusal("gone");
      return records[index];
    };
    const values = {
      next() {
        const record = at(read);
        if (record) read++;
        if (record && valueOf(record) === undefined) takesUndefined = true;
        return { done: !record, value: revive(record && valueOf(record)) };
      },
      get secondary() {
        return revive(at(Math.max(read - 1, 0)).secondary);
      },
    };
    // That of all iterators, with whatever helpers this Node.js has.
    const result = await visit.call(
      job,
      own.key,
      Object.setPrototypeOf(values, Object.getPrototypeOf(Object.getPrototypeOf([].keys()))),
    );
    hasReturned ||= isLikeOutput(result);
    group = undefined;
  }
}

/**
 * A sorted value reads as its value, or as its secondary key if that is all it has.
 * @param {Entry} record
 */
export const valueOf = ({ secondary, value }) => (value === undefined ? secondary : value);

/** @type {(cells: Cells, name: string) => any} */
export const cell = ({ members }, name) => revive(members.findLast(([other]) => other.equals(bytesOf(name)))?.[1]);

/** @type {(cells: Cells) => Record<string, unknown>} */
export const cells = revive;

/** @type {(cells: Cells) => boolean} */
export const isOpen = (cells) => openRows.has(cells);

export const input = () => inHand().input;
export const path = () => inHand().path;
export const isFirst = () => inHand().isFirst;

/** @param {string} key */
export function partition(key) {
  /** @param {string} name */
  const unescaped = (name) =>
    toText(
      name.replace(/%([0-9a-f]{2})/gi, (_, hex) =>
        String.fromCharCode(Number.parseInt(hex, 16) | (hex < "8" ? 0 : 0xdc00)),
      ),
    );
  const folders = [...path().matchAll(/(?<=^|\/)([^/=]+)=([^/]*)(?=\/)/g)];
  const value = folders.findLast((folder) => unescaped(folder[1]).toLowerCase() === string(key).toLowerCase())?.[2];
  return value === undefined || value === "__HIVE_DEFAULT_PARTITION__" ? null : unescaped(value);
}

/** @param {string} name */
export const param = (name) => given(world.surroundings.params, name);

/** @param {string} name */
export function file(name) {
  const content = given(world.surroundings.sideFiles, name);
  return content === undefined ? undefined : toBytes(content);
}

/** @param {string} text */
export const words = (text) => string(text).match(/[^ \t]+/g) ?? [];

/** @type {(name: string, amount: number | bigint) => void} */
export function add(name, amount) {
  world.counters.set(toText(name), (world.counters.get(toText(name)) ?? 0) + Number(amount));
}

/** @param {string | Uint8Array} text */
export const toBytes = (text) => new Uint8Array(bytesOf(text));

/** @param {string | Uint8Array} text */
export const toText = (text) => textOf(bytesOf(text));

/** @param {Uint8Array} bytes */
export const toReadable = (bytes) => bytesOf(bytes).toString();

/** @param {string} line */
export const log = (line) => console.log(line);

/**
 * What a key sorts by: its bytes, and then its kind.
 * @param {Item} key
 */
export const rank = (key) => (key instanceof Buffer ? `${key.toString("hex")} 1` : `${tagged(key).toString("hex")} 2`);

/** @type {<T>(lists: Map<string, T[]>, name: string, item: T) => void} */
export function append(lists, name, item) {
  if (!lists.get(name)?.push(item)) lists.set(name, [item]);
}

/** @param {(key: Item) => unknown} visit */
async function eachRecord(visit) {
  for (const [record] of world.source) {
    origin = record.origin;
    const result = await visit(record.key);
    hasReturned ||= isLikeOutput(result);
  }
  origin = undefined;
}

/**
 * Not what `a && b`, `seen.add(x)` or a loop over nothing leaves behind.
 * @param {unknown} result
 */
function isLikeOutput(result) {
  if (Array.isArray(result)) return result.length > 0;
  return Boolean(result) && result !== true && !(result instanceof Set || result instanceof Map);
}

/** @type {(item: Item) => Item} */
const withOneZero = (item) => (Array.isArray(item) ? item.map(withOneZero) : item === 0 ? 0 : item);

function inHand() {
  if (!origin) throw refusal("origin");
  return origin;
}

/** @param {unknown} value */
function string(value) {
  if (typeof value !== "string") throw refusal("string", value);
  return value;
}

/** @type {<T>(all: Record<string, T> | undefined, name: string) => T | undefined} */
const given = (all, name) => (all && Object.hasOwn(all, string(name)) ? all[name] : undefined);
