// Copies files and trees from a grid. Small neighbours travel together in tar archives, and large files each alone.

import { randomUUID } from "node:crypto";
import { createWriteStream, openSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import * as system from "node:path";
import { pipeline } from "node:stream/promises";

import { blake3 } from "hash-wasm";
import { unpackTar } from "modern-tar";

import type { Entry } from "./generated/models.js";
import { Operations } from "./generated/operations.js";
import { checked, invalid, lastName, within } from "./paths.js";
import { chunks } from "./reading.js";
import type { Transport } from "./transport.js";
import {
  ARCHIVES,
  type Advance,
  batches,
  bytesIn,
  CHUNK_BYTES,
  type CopyOptions,
  copy,
  entries,
  isSame,
  PIECE_BYTES,
  SMALL_BYTES,
  type Step,
} from "./trees.js";

/** Room for a batch with its headers, unless the tree has grown since it was listed. */
const ARCHIVE_BYTES = 4 * PIECE_BYTES;

interface Item extends Entry {
  local: string;
  /** What comes before it in the listing. */
  after?: string;
}

export async function download(transport: Transport, path: string, local: string, options: CopyOptions) {
  if (!local) throw invalid("a local path is empty; write . for the working folder");
  const top = await new Operations(transport).stat(path);
  const isInto = top.kind === "file" && statSync(local, { throwIfNoEntry: false })?.isDirectory();
  const first = { ...top, local: isInto ? beneath(local, [lastName(top.path)]) : local };
  const items: Item[] = [];
  for await (const entry of top.kind === "folder" ? entries(transport, top.path, true) : []) {
    items.push({ ...entry, local: beneath(local, within(top.path, entry.path)), after: items.at(-1)?.path });
  }
  // All is looked at before anything is written.
  const [alone, neighbours] = [[] as Item[], [[]] as Item[][]];
  let unchanged = 0;
  for (const file of [first, ...items].filter((it) => it.kind === "file")) {
    const needed = await isNeeded(file, file.local, options.overwrite ?? false);
    if (!needed) unchanged++;
    // Only its hash shows that what an archive has is the version that was listed.
    const canBePacked = file.size < SMALL_BYTES && Boolean(file.hash);
    if (needed && !canBePacked) alone.push(file);
    if (needed && canBePacked) neighbours.at(-1)?.push(file);
    else neighbours.push([]);
  }
  await mkdir(top.kind === "folder" ? local : system.dirname(first.local), { recursive: true });
  for (const folder of items.filter((it) => it.kind === "folder")) await mkdir(folder.local, { recursive: true });
  const runs = [...neighbours.flatMap(batches), ...alone.map((file) => [file])];
  const steps = runs.map((run) => fetch(top.path, run));
  return { ...(await copy(transport, steps, bytesIn(runs.flat()), options)), unchanged };
}

/** A name on a grid may hold what this system takes for a folder or a drive. */
function beneath(folder: string, names: string[]): string {
  const unfit = names.find((name) => system.basename(checked(name)) !== name);
  if (unfit) throw invalid(`${JSON.stringify(unfit)} cannot be the name of a local file`);
  return system.join(folder, ...names);
}

async function isNeeded(file: Entry, local: string, overwrite: boolean): Promise<boolean> {
  const there = statSync(local, { throwIfNoEntry: false });
  if (!there) return true;
  if (there.isFile() && (await isSame(local, file))) return false;
  if (there.isFile() && overwrite) return true;
  const advice = there.isFile() ? "pass overwrite to replace it" : "it is not a file";
  throw Object.assign(new Error(`${local} already exists; ${advice}`), { code: "EEXIST", path: local });
}

function fetch(base: string, run: Item[]): Step {
  return async (transport, advance) => {
    const members = run.length > 1 ? await unpack(transport, base, run) : [];
    let bytes = 0;
    for (const [index, file] of run.entries()) {
      const draft = system.join(system.dirname(file.local), `.wasmill-${randomUUID()}.part`);
      const content = members[index]?.data;
      // The file gets its name only once it is whole.
      try {
        if (content && (await blake3(content)) === file.hash) writeFileSync(draft, content, { flag: "wx" });
        else await save(transport, file, draft, (at) => advance(bytes + at));
        renameSync(draft, file.local);
      } catch (error) {
        rmSync(draft, { force: true });
        throw error;
      }
      advance((bytes += file.size));
    }
    return { files: run.length, bytes, unchanged: 0 };
  };
}

/** Nothing if anything is amiss, since asking for the files one by one either gets them or says why not. */
async function unpack(transport: Transport, base: string, run: Item[]) {
  const target = transport.target(ARCHIVES, { path: base }, { after: run[0]?.after, until: run.at(-1)?.path });
  try {
    const archive = await transport.wire.bytes(await transport.open({ method: "GET", target }), ARCHIVE_BYTES);
    return (await unpackTar(archive, { strict: true })).filter(({ header }) => header.type === "file");
  } catch {
    return [];
  }
}

async function save(transport: Transport, file: Entry, draft: string, advance: Advance): Promise<void> {
  // Made at once, so that it cannot appear after a failure has been cleared up.
  const out = createWriteStream("", { fd: openSync(draft, "wx"), highWaterMark: 4 * CHUNK_BYTES });
  await pipeline(async function* () {
    let at = 0;
    for await (const chunk of chunks(transport, [file])) {
      yield chunk;
      advance((at += chunk.length));
    }
  }, out);
}
