// What copies to and from a grid have in common.

import { setMaxListeners } from "node:events";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";

import { createBLAKE3 } from "hash-wasm";

import { NotFoundError, RefusedError } from "./errors.js";
import type { Created, Entry } from "./generated/models.js";
import { Operations } from "./generated/operations.js";
import { paged, type Transport } from "./transport.js";

export interface CopyOptions {
  /** Replace files that differ, for good. */
  overwrite?: boolean;
  /** Is told how many bytes are done, and of how many. */
  progress?: (done: number, total: number) => void;
  signal?: AbortSignal;
}

/** Takes how far one request has come, which after a failure may be less than before. */
export type Advance = (at: number) => void;
export type Step = (transport: Transport, advance: Advance) => Promise<Created>;

export const FILES = "/api/v1/files/{path}";
export const ARCHIVES = "/api/v1/archives/{path}";
export const CHUNK_BYTES = 1 << 20;
export const PIECE_BYTES = 8 << 20;
/** Files shorter than this travel in archives, of up to so many names and as many bytes as a piece holds. */
export const SMALL_BYTES = 1 << 20;
const ARCHIVE_NAMES = 4096;
/** Requests of one copy that are under way at once. */
const STREAMS = 4;

/** Takes several steps of a copy at once, and adds up what they do. The first that fails ends the others. */
export async function copy(transport: Transport, steps: Step[], total: number, options: CopyOptions): Promise<Created> {
  const [ending, queue, sum] = [new AbortController(), steps.values(), { files: 0, bytes: 0, unchanged: 0 }];
  const [own, pass] = [transport.until(ending.signal), () => ending.abort(options.signal?.reason)];
  let done = 0;
  const take = async () => {
    for (const step of queue) {
      ending.signal.throwIfAborted();
      let furthest = 0;
      const { files, bytes, unchanged } = await step(own, (at) => {
        done += Math.max(at - furthest, 0);
        furthest = Math.max(at, furthest);
        options.progress?.(done, total);
      });
      Object.assign(sum, { files: sum.files + files, bytes: sum.bytes + bytes, unchanged: sum.unchanged + unchanged });
    }
  };
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", pass);
  setMaxListeners(0, ending.signal);
  await Promise.all(Array.from({ length: STREAMS }, () => take().catch((error: unknown) => ending.abort(error))));
  options.signal?.removeEventListener("abort", pass);
  ending.signal.throwIfAborted();
  return sum;
}

/** Cuts small files into what one archive holds. */
export function batches<T extends { size: number }>(items: T[]): T[][] {
  const cut: T[][] = [];
  let [open, room] = [[] as T[], -1];
  for (const item of items) {
    if (item.size > room || open.length >= ARCHIVE_NAMES) {
      [open, room] = [[], PIECE_BYTES];
      cut.push(open);
    }
    room -= item.size;
    open.push(item);
  }
  return cut;
}

export function bytesIn(items: { size: number }[]): number {
  return items.reduce((sum, item) => sum + item.size, 0);
}

export async function find(transport: Transport, path: string): Promise<Entry | undefined> {
  try {
    return await new Operations(transport).stat(path);
  } catch (error) {
    if (error instanceof NotFoundError) return undefined;
    throw error;
  }
}

export async function* entries(transport: Transport, path: string, recursive: boolean): AsyncGenerator<Entry> {
  for await (const page of paged((after?: string) => new Operations(transport).list(path, { recursive, after }))) {
    const [denied] = page.denied;
    if (denied) throw RefusedError.of("forbidden", `permission denied: you may not list ${denied}`);
    yield* page.entries;
  }
}

export async function hashOf(local: string): Promise<string> {
  const hasher = await createBLAKE3();
  for await (const chunk of createReadStream(local, { highWaterMark: CHUNK_BYTES })) hasher.update(chunk as Buffer);
  return hasher.digest("hex");
}

/** Whether their hashes are equal. A file that was appended to has none. */
export async function isSame(local: string, there: Entry): Promise<boolean> {
  return Boolean(there.hash) && there.size === (await stat(local)).size && there.hash === (await hashOf(local));
}
