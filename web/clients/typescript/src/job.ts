// Follows one job to its end.

import { JobFailedError, JobKilledError, RefusedError } from "./errors.js";
import type { JobInfo, TaskLog } from "./generated/models.js";
import { Operations } from "./generated/operations.js";
import { join } from "./paths.js";
import { Results } from "./results.js";
import { paged, type Transport } from "./transport.js";

/** How long one request waits, for a progress bar and otherwise. A job's end is heard at once either way. */
const BRISK_SECONDS = 0.2;
const IDLE_SECONDS = 10;

export interface WaitOptions {
  /** Is shown the running job five times a second. */
  progress?: (job: JobInfo) => void;
  /** Ends the wait, and not the job. */
  signal?: AbortSignal;
}

/** A job on a grid. It goes on whether or not anyone waits for it. */
export class Job {
  readonly id: number;
  readonly #transport: Transport;
  readonly #api: Operations;

  constructor(
    transport: Transport,
    /** How it stood when it was last heard of. */
    public info: JobInfo,
  ) {
    this.id = info.id;
    this.#transport = transport;
    this.#api = new Operations(transport);
  }

  /** Asks how it stands now. */
  async refresh(): Promise<JobInfo> {
    return (this.info = await this.#api.job(this.id));
  }

  /** Waits for it to succeed, or throws `JobFailedError`. */
  async wait({ progress, signal }: WaitOptions = {}): Promise<JobInfo> {
    const api = new Operations(this.#transport.until(signal));
    while (this.info.state === "running") {
      progress?.(this.info);
      this.info = await api.job(this.id, { wait: progress ? BRISK_SECONDS : IDLE_SECONDS });
    }
    if (this.info.state === "succeeded") return this.info;
    throw new (this.info.state === "killed" ? JobKilledError : JobFailedError)(this.info);
  }

  /** Stops it, unless it has ended. It writes nothing. */
  async kill(): Promise<JobInfo> {
    return (this.info = await this.#api.kill(this.id));
  }

  /** What its finished tasks have logged. The log of one that failed is in its `failure`. */
  async *logs(): AsyncGenerator<TaskLog> {
    for await (const page of paged((after?: number) => this.#api.logs(this.id, { after }))) yield* page.items;
  }

  /** Waits for it to succeed, and lists its main output or a named one. */
  async results(name = ""): Promise<Results> {
    const { output } = (await this.wait()).request;
    if (!output) throw RefusedError.of("forbidden", `job ${this.id}'s output is not for you to see`);
    return Results.in(this.#transport, join(output, name));
  }
}
