// Decides whether to try again, and when.

import { setTimeout } from "node:timers/promises";

import { RefusedError, TooManyError, UnavailableError, UnreachableError } from "./errors.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

/** What is left of it in one call. */
export class Patience {
  #deadline: number | undefined;
  #pause = FIRST_PAUSE_MS;

  constructor(
    private readonly seconds: number,
    private readonly signal?: AbortSignal,
  ) {}

  /** Starts afresh, because the call has got further than before. */
  renew(): void {
    this.#deadline = undefined;
    this.#pause = FIRST_PAUSE_MS;
  }

  /** Sleeps until the next attempt, or throws the error if there is to be none. */
  async bear(error: unknown): Promise<void> {
    this.signal?.throwIfAborted();
    const mayPass =
      error instanceof UnreachableError ||
      error instanceof UnavailableError ||
      (error instanceof TooManyError && error.retryAfter !== undefined);
    const asked = 1000 * (error instanceof RefusedError ? (error.retryAfter ?? 0) : 0);
    this.#deadline ??= performance.now() + 1000 * this.seconds;
    if (!mayPass || performance.now() + asked >= this.#deadline) throw error;
    // Spread out, so that clients which failed together do not come back together.
    const pause = Math.max(asked, (this.#pause * (1 + Math.random())) / 2);
    await setTimeout(pause, undefined, { signal: this.signal }).catch(() => this.signal?.throwIfAborted());
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
  }

  async persist<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await this.bear(error);
      }
    }
  }
}
