// A record of named fields, over the cells that the host holds.

import { cell, cells, isOpen } from "#host";
import { Marked, mark } from "./values.js";

/** @import { Cells } from "#host" */

const INTEGER = /^\s*[+-]?\d+\s*$/;
/** What `Number` would take, and a file does not mean as a number. */
const OTHER_BASE = /^\s*0[box]/i;

/** @extends {Marked<Cells>} */
export class Row extends Marked {
  get [mark]() {
    return 4;
  }

  /** @param {string} name */
  get(name) {
    const value = cell(this.item, name);
    if (value !== undefined || isOpen(this.item)) return value ?? null;
    // People retype a header in another letter case. In JSON that makes another field.
    const alike = Object.keys(this.toJSON()).filter((other) => other.toLowerCase() === name.toLowerCase());
    if (alike.length === 1) return cell(this.item, alike[0]);
    throw this.#lacks(name);
  }

  /** @param {string} name @param {unknown} [otherwise] */
  string(name, otherwise) {
    const value = this.get(name);
    return typeof value === "string" ? value : this.#instead(name, value, otherwise, "text");
  }

  /** @param {string} name @param {unknown} [otherwise] */
  number(name, otherwise) {
    const value = this.get(name);
    if (typeof value === "number" || typeof value === "bigint") return Number(value);
    const number = typeof value === "string" ? Number(value) : Number.NaN;
    const isValid =
      !Number.isNaN(number) && (number !== 0 || value.trim()) && (value.length < 3 || !OTHER_BASE.test(value));
    return isValid ? number : this.#instead(name, value, otherwise, "a number");
  }

  /** @param {string} name @param {unknown} [otherwise] */
  bigint(name, otherwise) {
    const value = this.get(name);
    const isValid =
      typeof value === "string" ? INTEGER.test(value) : typeof value === "bigint" || Number.isSafeInteger(value);
    return isValid ? BigInt(value) : this.#instead(name, value, otherwise, "an integer");
  }

  /** @param {string} name @param {unknown} [otherwise] */
  boolean(name, otherwise) {
    const value = this.get(name);
    const word = typeof value === "string" || typeof value === "boolean" ? String(value).trim().toLowerCase() : "";
    return word === "true" || word === "false" ? word === "true" : this.#instead(name, value, otherwise, "a boolean");
  }

  toJSON() {
    return cells(this.item);
  }

  /**
   * CSV has no other way than empty text to say that a number is missing.
   * @param {string} name @param {unknown} value @param {unknown} otherwise @param {string} wanted
   */
  #instead(name, value, otherwise, wanted) {
    if (otherwise !== undefined && (value === null || (typeof value === "string" && !value.trim()))) return otherwise;
    if (isOpen(this.item) && cell(this.item, name) === undefined) throw this.#lacks(name);
    const found = typeof value === "string" ? JSON.stringify(value.slice(0, 80)) : String(value).slice(0, 80);
    throw new TypeError(`the field ${JSON.stringify(name)}: expected ${wanted}, and found ${found}`);
  }

  /** @param {string} name */
  #lacks(name) {
    const names = Object.keys(this.toJSON()).slice(0, 50);
    const all = names.map((other) => JSON.stringify(other)).join(", ") || "none";
    return new RangeError(`there is no field ${JSON.stringify(name)}; the row has ${all}`);
  }
}
