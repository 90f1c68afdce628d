import type { Job } from "./index.js";

/** What a job can ask for, as `--param` and `--file` give it. */
export interface Surroundings {
  params?: Record<string, string>;
  sideFiles?: Record<string, string | Uint8Array>;
}

export interface Setting extends Surroundings {
  /** The lines of one file, called `input`; or several files by their paths, each an `--input` of its own. */
  input?: string | Uint8Array | Record<string, string | Uint8Array>;
  /**
   * For a job that has `mapRows`: the rows of one file, or of several by their paths. To get a field that a row lacks
   * throws, as in a table, unless its path ends in `.jsonl`.
   */
  rows?: object[] | Record<string, object[]>;
}

export interface Outcome {
  /** The text of the parts. */
  output: string;
  /** The text of each named output. */
  named: Record<string, string>;
  counters: Record<string, number>;
  /** What was written to the console. */
  log: string;
}

/** Runs a job in this process, as one task, with no grid and no limits. What the job throws, this rejects with. */
export function run<K, V>(job: Job<K, V>, setting?: Setting): Promise<Outcome>;

/**
 * Sets what a script sees at its top level, and what a run sees unless it has its own. Call it before
 * `await import()` of a script that reads a parameter or a side file as it loads.
 */
export function provide(surroundings: Surroundings): void;
