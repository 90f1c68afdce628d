// Keys and values as the engine has them, for tests: their order, their text, and what a reduce gets back.

import { Marked, Reverse, refusal, Sorted } from "../lib/values.js";

/** @import { Item } from "./types.js" */

const MAX_DEPTH = 128;
/** A run of whole UTF-8 characters or else one byte, in bytes that are read as Latin-1. */
const UTF8 = new RegExp(
  "((?:[^\x80-\xff]|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]|" +
    "[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]){1,4096})|[^]",
  "g",
);

/** @param {unknown} text */
export function bytesOf(text) {
  if (text instanceof Uint8Array) return Buffer.from(text);
  if (typeof text !== "string") throw refusal("text", text);
  const pieces = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(pieces.map((piece, index) => Buffer.from(piece, index % 2 ? "latin1" : "utf8")));
}

/** @param {Buffer} bytes */
export function textOf(bytes) {
  return bytes
    .toString("latin1")
    .replace(UTF8, (byte, run) =>
      run ? Buffer.from(run, "latin1").toString() : String.fromCharCode(0xdc00 | byte.charCodeAt(0)),
    );
}

/**
 * If it `isChecked`, its order matters, and a fraction must be announced. If it `takesUndefined`, that is a null.
 * @type {(value: any, rules?: { isChecked?: boolean, takesUndefined?: boolean }, depth?: number) => Item}
 */
export function itemOf(value, rules = {}, depth = 0) {
  /** @param {unknown} inner */
  const within = (inner) => itemOf(inner, rules, depth + 1);
  if (value === undefined && !rules.takesUndefined) throw refusal("hole");
  if (value == null || typeof value === "boolean") return value ?? null;
  if (typeof value === "string" || value instanceof Uint8Array) return bytesOf(value);
  if (typeof value === "number") {
    if (rules.isChecked && !Number.isSafeInteger(value)) throw refusal("fraction", value);
    return Number.isSafeInteger(value) ? BigInt(value) : value;
  }
  if (typeof value === "bigint") {
    if (value < -(2n ** 63n) || value >= 2n ** 64n) throw refusal("range", value);
    return value;
  }
  if (depth > MAX_DEPTH) throw refusal("deep", value);
  if (Array.isArray(value)) return Array.from(value, within);
  if (value instanceof Sorted) throw refusal("sorted", value);
  if (value instanceof Reverse) return { reversed: within(value.item) };
  // A float's number, or a row's cells.
  if (value instanceof Marked) return value.item;
  if (typeof value.toJSON === "function") return within(value.toJSON());
  if (Object.prototype.toString.call(value) !== "[object Object]") throw refusal("type", value);
  return { members: Object.entries(value).map(([name, member]) => [bytesOf(name), within(member)]) };
}

/** @type {(item: Item | undefined) => any} */
export function revive(item) {
  if (typeof item === "bigint") return Number.isSafeInteger(Number(item)) ? Number(item) : item;
  if (typeof item !== "object" || item === null) return item;
  if (Buffer.isBuffer(item)) return textOf(item);
  if (Array.isArray(item)) return item.map(revive);
  if ("reversed" in item) return revive(item.reversed);
  return Object.fromEntries(item.members.map((member) => member.map(revive)));
}

/**
 * The bytes that it sorts by, which docs/abi.md describes.
 * @type {(item: Item) => Buffer}
 */
export function tagged(item) {
  /** @type {(tag: number, ...parts: Uint8Array[]) => Buffer} */
  const tag = (first, ...parts) => Buffer.concat([Buffer.of(first), ...parts]);
  /** @param {Uint8Array} bytes */
  const ended = (bytes) => Buffer.from([...[...bytes].flatMap((byte) => (byte ? [byte] : [0, 0xff])), 0]);
  /** @param {Uint8Array} bytes */
  const inverted = (bytes) => bytes.map((byte) => ~byte);
  if (item === null || typeof item === "boolean") return tag(item === null ? 1 : item ? 3 : 2);
  if (typeof item === "bigint") {
    const digits = item ? (item < 0 ? -item : item).toString(16) : "";
    const size = Buffer.from(digits.length % 2 ? `0${digits}` : digits, "hex");
    return item < 0 ? tag(0x14 - size.length, inverted(size)) : tag(0x14 + size.length, size);
  }
  if (typeof item === "number") {
    const bits = Buffer.from("7ff8000000000000", "hex");
    if (!Number.isNaN(item)) bits.writeDoubleBE(item || 0);
    return item < 0 ? tag(0x21, inverted(bits)) : tag(0x21, bits.fill(bits[0] | 0x80, 0, 1));
  }
  if (Buffer.isBuffer(item)) return tag(0x30, ended(item));
  if (Array.isArray(item)) return tag(0x40, Buffer.concat(item.map(tagged)), Buffer.of(0));
  if ("reversed" in item) return tag(0x60, inverted(ended(tagged(item.reversed))), Buffer.of(0xff));
  return tag(0x41, Buffer.concat(item.members.flatMap((member) => member.map(tagged))), Buffer.of(0));
}

/**
 * A list's items have tabs between them, and those of lists within it, commas. An object is JSON.
 * @type {(item: Item, depth?: number, asJson?: boolean) => string}
 */
export function print(item, depth = 0, asJson = false) {
  if (item === null) return asJson ? "null" : "";
  if (typeof item === "number") return printFloat(item, asJson);
  if (typeof item !== "object") return String(item);
  if (Buffer.isBuffer(item)) {
    const short = { "\\b": "\\u0008", "\\f": "\\u000c" };
    return asJson
      ? JSON.stringify(textOf(item)).replace(/\\./g, (escaped) => Reflect.get(short, escaped) ?? escaped)
      : textOf(item);
  }
  if (Array.isArray(item)) {
    const items = item.map((each) => print(each, depth + 1, asJson));
    return asJson ? `[${items.join(",")}]` : items.join(depth ? "," : "\t");
  }
  if ("reversed" in item) return print(item.reversed, depth, asJson);
  return `{${item.members.map((member) => member.map((part) => print(part, 1, true)).join(":")).join(",")}}`;
}

/** @type {(number: number, asJson: boolean) => string} */
function printFloat(number, asJson) {
  if (!Number.isFinite(number)) return asJson ? String(number) : String(number).replace("Infinity", "inf");
  if (number && (Math.abs(number) < 1e-5 || Math.abs(number) >= 1e16)) return number.toExponential();
  return Object.is(number, -0) ? "-0.0" : Number.isInteger(number) ? `${number}.0` : String(number);
}
