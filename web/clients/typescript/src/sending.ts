// Sends the content of one request, and goes on from where it broke off.

import { randomUUID } from "node:crypto";
import type { Stats } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";

import { blake3 } from "hash-wasm";

import { ConflictError, RefusedError } from "./errors.js";
import type { Entry, Unfinished } from "./generated/models.js";
import type { Transport } from "./transport.js";
import { type Advance, CHUNK_BYTES, FILES, hashOf, PIECE_BYTES, SMALL_BYTES } from "./trees.js";

export interface Destination {
  path: string;
  overwrite: boolean;
}

export function sendBytes<T>(transport: Transport, route: string, to: Destination, body: Uint8Array): Promise<T> {
  const target = transport.target(route, { path: to.path }, { overwrite: to.overwrite });
  const request = { method: "PUT", target, headers: headers(randomUUID(), body.length), body };
  return transport.patience().persist(() => transport.ask(request));
}

/** Sends a local file, after any pieces that an earlier attempt or process has stored. */
export async function sendFile(
  transport: Transport,
  local: string,
  to: Destination,
  advance?: Advance,
): Promise<Entry> {
  const file = await open(local);
  try {
    const [before, key, patience] = [await file.stat(), randomUUID(), transport.patience()];
    if (before.size < SMALL_BYTES) return await sendBytes(transport, FILES, to, await file.readFile());
    const send = (resume?: { offset: number; prefix: string; hash: string }) =>
      transport.ask<Entry>({
        method: "PUT",
        target: transport.target(FILES, { path: to.path }, { overwrite: to.overwrite, ...resume }),
        headers: headers(key, before.size - (resume?.offset ?? 0)),
        body: chunks(local, file, before, resume?.offset ?? 0, advance),
      });
    let furthest = 0;
    let hash: string | undefined;
    return await patience.persist(async () => {
      const start = await stored(transport, to.path, before.size);
      if (!start?.offset) return send();
      if (start.offset > furthest) patience.renew();
      furthest = Math.max(furthest, start.offset);
      hash ??= await hashOf(local);
      return send({ ...start, hash }).catch((error: unknown) => {
        // Those pieces were of another file.
        if (error instanceof ConflictError) return send();
        throw error;
      });
    });
  } finally {
    await file.close();
  }
}

/** Where to go on, and the value that stands for the pieces before. */
async function stored(transport: Transport, path: string, size: number) {
  if (size <= PIECE_BYTES) return undefined;
  let upload: Unfinished;
  try {
    upload = await transport.ask({ method: "GET", target: transport.target("/api/v1/uploads/{path}", { path }) });
  } catch (error) {
    // The upload itself will say so, unless it is one that has already succeeded.
    if (error instanceof RefusedError && error.retryAfter === undefined) return undefined;
    throw error;
  }
  // The last piece is always sent, so that there is something to commit.
  const pieces = upload.pieces.slice(0, Math.floor((size - 1) / upload.piece_bytes));
  let prefix = "00".repeat(32);
  for (const piece of pieces) prefix = await blake3(Buffer.from(prefix + piece, "hex"));
  return { offset: pieces.length * upload.piece_bytes, prefix };
}

/** A file that changes meanwhile is not committed, since it may never have held those bytes all at once. */
async function* chunks(local: string, file: FileHandle, before: Stats, at: number, advance?: Advance) {
  while (at < before.size) {
    const length = Math.min(CHUNK_BYTES, before.size - at);
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, at);
    at += bytesRead;
    const now = at === before.size ? await file.stat() : before;
    if (bytesRead === 0 || now.size !== before.size || now.mtimeMs !== before.mtimeMs) {
      throw new Error(`${local} changed while it was being sent`);
    }
    advance?.(at);
    yield buffer.subarray(0, bytesRead);
  }
}

function headers(key: string, length: number) {
  return { "idempotency-key": key, "content-type": "application/octet-stream", "content-length": length };
}
