// Copies local files and trees to a grid. Small files travel together in tar archives, and large ones each alone.

import { readFileSync, statSync } from "node:fs";
import { mkdtemp, readdir, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import * as system from "node:path";

import { packTar } from "modern-tar";

import { RefusedError } from "./errors.js";
import type { Created, Entry } from "./generated/models.js";
import { invalid, join, resolve } from "./paths.js";
import { type Destination, sendBytes, sendFile } from "./sending.js";
import type { Transport } from "./transport.js";
import {
  ARCHIVES,
  batches,
  bytesIn,
  type CopyOptions,
  copy,
  FILES,
  find,
  isSame,
  SMALL_BYTES,
  type Step,
} from "./trees.js";

export type Content = string | Uint8Array | Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;

interface Item {
  local: string;
  /** Within the tree. */
  name: string;
  size: number;
  isFolder: boolean;
}

export async function upload(transport: Transport, local: string, given: string, options: CopyOptions) {
  const [path, top, overwrite] = [resolve(given, transport.home), item(local, ""), options.overwrite ?? false];
  if (!top.isFolder) {
    const isInto = given.endsWith("/") || (await find(transport, path))?.kind === "folder";
    const to = { path: isInto ? join(path, system.basename(local)) : path, overwrite };
    return copy(transport, [alone(top, to)], top.size, options);
  }
  // All is looked at before anything is sent, so that a tree which cannot be read is not put in part.
  const items: Item[] = [];
  await scan(local, "", [], items);
  const [small, large] = [items.filter((it) => it.size < SMALL_BYTES), items.filter((it) => it.size >= SMALL_BYTES)];
  const steps = [
    // An empty archive makes the folder.
    ...(small.length > 0 ? batches(small) : [[]]).map((batch) => together(batch, { path, overwrite })),
    ...large.map((it) => alone(it, { path: join(path, it.name), overwrite })),
  ];
  return copy(transport, steps, bytesIn(items), options);
}

export async function write(transport: Transport, to: Destination, content: Content): Promise<Entry> {
  if (typeof content === "string") return sendBytes(transport, FILES, to, Buffer.from(content));
  if (content instanceof Uint8Array) return sendBytes(transport, FILES, to, content);
  // A stream can be read only once, and an upload may have to be sent again.
  return withTemporary("content", async (spool) => {
    await writeFile(spool, content, { signal: transport.signal });
    return sendFile(transport, spool, to);
  });
}

/** Lends a path with this name in a private folder. */
export async function withTemporary<T>(name: string, use: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(system.join(tmpdir(), "wasmill-"));
  try {
    return await use(system.join(folder, name));
  } finally {
    await rm(folder, { recursive: true });
  }
}

function alone({ local, size }: Item, to: Destination): Step {
  return async (transport, advance) => {
    // Whoever asks to replace a file may be restoring a damaged one, so then it is always sent.
    const there = to.overwrite ? undefined : await find(transport, to.path);
    if (there && !(await isSame(local, there))) {
      throw RefusedError.of("exists", `${to.path} already exists; pass overwrite to replace it`);
    }
    const sent = there ? undefined : await sendFile(transport, local, to, advance);
    advance(size);
    return sent ? { files: 1, bytes: sent.size, unchanged: 0 } : { files: 0, bytes: 0, unchanged: 1 };
  };
}

function together(batch: Item[], to: Destination): Step {
  return async (transport, advance) => {
    const members = batch.map(({ local, name, isFolder }) => {
      // A trip to Node's threads for each would take several times as long as reading these small files.
      const body = isFolder ? undefined : readFileSync(local);
      return { header: { name, size: body?.length ?? 0, type: isFolder ? "directory" : "file" } as const, body };
    });
    const done = await sendBytes<Created>(transport, ARCHIVES, to, await packTar(members));
    advance(bytesIn(batch));
    return done;
  };
}

function item(local: string, name: string): Item {
  const status = statSync(local);
  const isFolder = status.isDirectory();
  if (!isFolder && !status.isFile()) throw invalid(`${local} is neither a file nor a folder; \`write\` takes a stream`);
  return { local, name, size: isFolder ? 0 : status.size, isFolder };
}

/** In the order in which the grid lists them. Links are followed. */
async function scan(folder: string, prefix: string, above: string[], items: Item[]): Promise<void> {
  const real = await realpath(folder);
  if (above.includes(real)) throw invalid(`${folder} is a link to a folder that holds it`);
  for (const bytes of (await readdir(real, { encoding: "buffer" })).sort(Buffer.compare)) {
    const name = bytes.toString();
    const local = system.join(real, name);
    if (!bytes.equals(Buffer.from(name)))
      throw invalid(`the name of ${local} is not UTF-8, as names on a grid must be`);
    const found = item(local, prefix + name);
    items.push(found);
    if (found.isFolder) await scan(local, `${found.name}/`, [...above, real], items);
  }
}
