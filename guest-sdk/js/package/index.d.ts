/**
 * What can be a key or a value. Whole numbers and bigints are integers, of up to 64 bits. An object with a `toJSON`,
 * such as a `Date`, is what that gives. A `Map`, a `Set`, a function or `undefined` is refused.
 */
export type Data = null | boolean | number | bigint | string | Uint8Array | object;

/** What {@link float}, {@link reverse}, {@link sorted} and {@link sortedBy} give. It is good only for emitting. */
export interface Wrapped {
  readonly item: unknown;
}

/**
 * A map, and what follows it. With nothing more, its records are sorted by key and written.
 *
 * `K` and `V` are the key and the value as the reduce gets them. Any function may be async. Output is what is emitted, and
 * never what is returned.
 */
export interface Job<K = unknown, V = unknown> {
  /** Called once by each map task, first. */
  beforeMap?(): unknown;
  /** Called for each line. A byte that is not UTF-8 is a lone surrogate in it, and is emitted as that byte. */
  map?(line: string): unknown;
  /** In place of `map`, for a `--format` whose records have fields. */
  mapRows?(row: Row): unknown;
  /** Called once by each map task, last. */
  afterMap?(): unknown;
  /** Has the host fold each key's values into one, which is far quicker than `combine`. */
  combiner?: "sum" | "count" | "min" | "max";
  /** Shrinks a map's output. It may see any share of a key's values, or none, so it must emit what the map emits. */
  combine?(key: K, values: Values<V>): unknown;
  /** Chooses a key's part, which must be below `parts`. */
  partition?(key: K, parts: number): number;
  /** Called once by each reduce task, first. */
  beforeReduce?(): unknown;
  /** Called for each key. */
  reduce?(key: K, values: Values<V>): unknown;
  /** Called once by each reduce task, last. */
  afterReduce?(): unknown;
  /** The default for `--order`. */
  order?: "key" | "none" | "total";
  /** The default for `--reducers`. With 0, the map's records are written as they come. */
  reducers?: number;
}

/**
 * A key's values, which stream past once. An integer is a bigint only if a number cannot hold it, text and bytes are
 * both strings, and the lack of a value is `undefined`.
 */
export interface Values<V> extends IterableIterator<V> {
  /** The secondary key of the value that was read last. */
  readonly secondary: unknown;
}

/** A record of CSV, JSON Lines, Parquet or the like. Emitted whole, it keeps its names and types. */
export interface Row {
  /** A field, with the type that its file gives it. One that a JSON object lacks is null; any other throws. */
  get(name: string): unknown;
  /** These throw on a null, unless they are given something to return in its place. */
  string<T = never>(name: string, otherwise?: T): string | T;
  /** These parse text, and take empty text for a null. */
  number<T = never>(name: string, otherwise?: T): number | T;
  bigint<T = never>(name: string, otherwise?: T): bigint | T;
  boolean<T = never>(name: string, otherwise?: T): boolean | T;
  /** All of it, as a plain object. */
  toJSON(): Record<string, unknown>;
}

/** Checks a job, which is to be the script's default export. */
export function job<K = unknown, V = unknown>(job: Job<K, V>): Job<K, V>;

/** Emits a record, which may have no value. `undefined` is a value only where one that was read is passed on. */
export function emit(key: Data, value?: Data): void;

/** Writes a record straight to the folder `output`, within the job's output. */
export function emitTo(output: string, key: Data, value?: Data): void;

/** The runs between spaces and tabs. */
export function words(text: string): string[];

/** A number that is a float even when it is whole. Keys need it, because all integers sort before all floats. */
export function float(number: number): Wrapped;

/** An item that sorts backwards. The reduce gets the item itself. */
export function reverse(item: Data): Wrapped;

/** A value that reaches the reduce in its own order: a secondary sort. */
export function sorted(value: Data): Wrapped;

/** A value that reaches the reduce in the order of a secondary key. Ties keep the input's order. */
export function sortedBy(secondary: Data, value: Data): Wrapped;

/** Where the line or row in hand is from. */
export const origin: {
  /** The position of its `--input` flag, from 0. */
  readonly input: number;
  /** The path of its file, relative to that input. */
  readonly path: string;
  /** Whether it is the first line of that file, as a header is. */
  readonly isFirst: boolean;
  /** The value of the folder `key=value` in that path. */
  partition(key: string): string | null;
};

/** The value of `--param name=value`. */
export function param(name: string): string | undefined;

/** The text of a `--file`, or of `archive/path`. */
export function sideFile(path: string): string;

/** The same as bytes. */
export function sideBytes(path: string): Uint8Array;

/** Adds to a counter, by default 1. The job reports its total over all tasks. */
export function count(name: string, amount?: number | bigint): void;

/** The very bytes that a line, key or value was. */
export function toBytes(text: string): Uint8Array;

/** Any bytes as a string, from which {@link toBytes} gives them back. */
export function toText(bytes: Uint8Array): string;
