/**
 * Upload files to a Wasmill grid, run jobs on it, and read their results. Start from `connect`.
 *
 * @module
 */

export { type Client, connect, type JobFilter, type SubmitOptions } from "./client.js";
export * from "./errors.js";
export type * as models from "./generated/models.js";
export type { Operations } from "./generated/operations.js";
export type { Job, WaitOptions } from "./job.js";
export type { Results } from "./results.js";
export type { JobSettings } from "./settings.js";
export type { Connection } from "./transport.js";
export type { CopyOptions } from "./trees.js";
