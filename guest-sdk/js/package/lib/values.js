// What wraps a key or a value to say how it travels, and why one may be refused. The interpreter's values.c knows the
// marks by their numbers, and the reasons by their names.

/** @type {symbol} */
export const mark = Symbol.for("wasmill.mark");

/** @template T */
export class Marked {
  /** @param {T} item */
  constructor(item) {
    this.item = item;
  }
}

/** @extends {Marked<number>} */
export class Float extends Marked {
  get [mark]() {
    return 1;
  }
}

/** @extends {Marked<unknown>} */
export class Reverse extends Marked {
  get [mark]() {
    return 2;
  }
}

/** @extends {Marked<unknown>} */
export class Sorted extends Marked {
  /** @param {unknown} secondary @param {unknown} value */
  constructor(secondary, value) {
    super(secondary);
    this.value = value;
  }

  get [mark]() {
    return 3;
  }
}

/** @type {(reason: string, value?: unknown) => Error} */
export function refusal(reason, value) {
  const type = value == null ? String(value) : `a value of type ${Object(value).constructor?.name ?? "Object"}`;
  /** @type {Record<string, string>} */
  const messages = {
    arguments: "a record has only a key and a value; put several things in an array",
    busy: "a getter or a toJSON cannot emit",
    deep: "a key or value holds itself, or is nested more than 128 deep",
    fraction: `a key holds ${typeof value === "number" && value}, and integers sort apart from other numbers. Wrap every number in that place, whole or not, in float()`,
    gone: "a key's values can be read only while its function runs",
    hole: "a key or value holds undefined; check the name or the index, or write `?? null` where it may be missing",
    idle: "only a map, a combiner, a reduce and what comes before and after them can emit",
    key: "the key is undefined; check the name or the index, or write `?? null` where it may be missing",
    large: "a record is larger than the limit of 128 MiB",
    number: `expected a number, and found ${type}`,
    origin: "only a map's line or row has an origin",
    range: `${typeof value === "bigint" && value} does not fit in 64 bits`,
    sorted: "only the whole of a value can be sorted",
    string: `expected a string, and found ${type}`,
    text: `expected a string or a Uint8Array, and found ${type}`,
    type: `${type} cannot be emitted; make it an array, a plain object or a string`,
    value:
      "the value is undefined; check the name or the index, write `?? null` where it may be missing, or emit(key) for no value",
  };
  return new TypeError(messages[reason]);
}
