// What scripts expect of any runtime, beyond the language: the console, TextEncoder and TextDecoder.

import { log, toBytes, toReadable, toText } from "#host";

/** Enough of a value to recognise it, and an end to one that holds itself. */
const [MAX_DEPTH, MAX_ITEMS] = [4, 100];

/** @type {(value: unknown, depth?: number) => string} */
export function show(value, depth = 0) {
  if (typeof value === "string") return depth ? JSON.stringify(value) : value;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
  if (value instanceof Error) return depth ? String(value) : `${value}\n${value.stack}`.trimEnd();
  if (depth > MAX_DEPTH) return "…";
  if ("toJSON" in value && typeof value.toJSON === "function") return show(value.toJSON(), depth + 1);
  /** @type {(items: unknown[], showItem?: (item: any) => string) => string} */
  const some = (items, showItem = (item) => show(item, depth + 1)) =>
    items.slice(0, MAX_ITEMS).map(showItem).join(", ") + (items.length > MAX_ITEMS ? ", …" : "");
  if (Array.isArray(value)) return `[${some(value)}]`;
  if (value instanceof Map || value instanceof Set || value instanceof Uint8Array) {
    return `${value.constructor.name} [${some([...value])}]`;
  }
  return `{${some(Object.entries(value), ([name, item]) => `${name}: ${show(item, depth + 1)}`)}}`;
}

/** @param {unknown[]} values */
function print(...values) {
  if (typeof values[0] === "string" && values.length > 1) {
    values[0] = values[0].replace(/%[sdifoOj%]/g, (place) =>
      place === "%%" ? "%" : values.length > 1 ? show(values.splice(1, 1)[0]) : place,
    );
  }
  log(values.map((value) => show(value)).join(" "));
}

export const console = {
  ...Object.fromEntries(["log", "info", "warn", "error", "debug", "trace", "dir"].map((name) => [name, print])),
  /** @type {(holds: unknown, ...values: unknown[]) => void} */
  assert: (holds, ...values) => void (holds || print("Assertion failed:", ...values)),
};

export class TextEncoder {
  encoding = "utf-8";

  encode(text = "") {
    return toBytes(String(text).toWellFormed());
  }

  /** @type {(text: string, into: Uint8Array) => { read: number, written: number }} */
  encodeInto(text, into) {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, into.length);
    while (bytes[written] >> 6 === 2) written--;
    into.set(bytes.subarray(0, written));
    return { read: toText(bytes.subarray(0, written)).length, written };
  }
}

export class TextDecoder {
  encoding = "utf-8";
  /** The start of a character that the last piece of a stream ended in. */
  #rest = new Uint8Array();
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*utf-?8\s*$/i.test(label)) throw new RangeError(`TextDecoder has only UTF-8 here, and not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBuffer | ArrayBufferView} input */
  decode(input = new Uint8Array(), { stream = false } = {}) {
    if (typeof input !== "object") throw new TypeError("TextDecoder takes bytes");
    let bytes = ArrayBuffer.isView(input)
      ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
      : new Uint8Array(input);
    if (this.#rest.length) {
      const joined = new Uint8Array(this.#rest.length + bytes.length);
      joined.set(this.#rest);
      joined.set(bytes, this.#rest.length);
      bytes = joined;
    }
    const end = bytes.length - (stream ? unfinished(bytes) : 0);
    const text = (this.fatal ? toText : toReadable)(bytes.subarray(0, end));
    const dropsMark = this.#isAtStart && !this.ignoreBOM && text.startsWith("\ufeff");
    [this.#rest, this.#isAtStart] = [bytes.slice(end), !stream || (this.#isAtStart && !text)];
    if (this.fatal && !text.isWellFormed()) throw new TypeError("the bytes are not UTF-8");
    return dropsMark ? text.slice(1) : text;
  }
}

/**
 * How many of the last bytes belong to a character that needs more.
 * @param {Uint8Array} bytes
 */
function unfinished(bytes) {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const leadingOnes = Math.clz32(~(bytes[bytes.length - count] << 24));
    if (leadingOnes !== 1) return leadingOnes > count ? count : 0;
  }
  return 0;
}
