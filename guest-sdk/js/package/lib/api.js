// The module `wasmill`, in the sandbox and under Node.js alike. index.d.ts documents it.

import * as host from "#host";
import { check } from "./task.js";
import { Float, Reverse, refusal, Sorted } from "./values.js";

export { emit, emitTo, param, toBytes, toText, words } from "#host";

/** @import * as Api from "../index.js" */

/** @type {typeof Api.job} */
export const job = (parts) => (check(parts), parts);

/** @type {typeof Api.float} */
export function float(number) {
  if (typeof number !== "number") throw refusal("number", number);
  return new Float(number);
}

/** @type {typeof Api.reverse} */
export function reverse(item) {
  if (item instanceof Reverse) throw new TypeError("an item cannot be reversed twice");
  return new Reverse(item);
}

/** @type {typeof Api.sorted} */
export const sorted = (value) => new Sorted(value, undefined);

/** @type {typeof Api.sortedBy} */
export function sortedBy(secondary, value) {
  if (value === undefined) throw refusal("hole");
  return new Sorted(secondary, value);
}

/** @type {typeof Api.origin} */
export const origin = {
  get input() {
    return host.input();
  },
  get path() {
    return host.path();
  },
  get isFirst() {
    return host.isFirst();
  },
  partition: (key) => host.partition(key) ?? null,
};

/** @type {typeof Api.sideBytes} */
export function sideBytes(path) {
  const bytes = host.file(path);
  if (!bytes) throw new Error(`there is no side file ${JSON.stringify(path)}; add it with --file`);
  return bytes;
}

/** @type {typeof Api.sideFile} */
export const sideFile = (path) => host.toText(sideBytes(path));

/** @type {typeof Api.count} */
export function count(name, amount = 1) {
  if (typeof amount === "bigint" ? BigInt.asIntN(64, amount) !== amount : !Number.isSafeInteger(amount)) {
    throw new RangeError(`a counter takes whole numbers of up to 64 bits, and not ${amount}`);
  }
  host.add(name, amount);
}
