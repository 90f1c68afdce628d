// Uploads a job's local modules and side files under their hash, and has the job name their copies.

import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import * as system from "node:path";
import { promisify } from "node:util";

import { BundleError } from "./errors.js";
import type { JobRequest } from "./generated/models.js";
import { invalid, resolve } from "./paths.js";
import { sendFile } from "./sending.js";
import type { Transport } from "./transport.js";
import { find, hashOf } from "./trees.js";
import { withTemporary } from "./upload.js";

const ON_GRID = "grid:";

export async function putPrograms(transport: Transport, asked: JobRequest, bundle: boolean): Promise<JobRequest> {
  const job = { ...asked };
  for (const role of ["module", "mapper", "reducer", "combiner"] as const) {
    const named = job[role];
    if (!named || (role === "combiner" && !/[./]/.test(named))) continue;
    const isScript = bundle && /\.py$/i.test(named) && !named.startsWith(ON_GRID);
    job[role] = await (isScript ? putBundle : put)(transport, named);
  }
  for (const role of ["file", "archive"] as const) {
    const copies = [];
    for (const side of [job[role] ?? []].flat()) {
      const [, phase = "", path = "", name = "#"] = /^(map:|reduce:)?(.*?)(#[^#]*)?$/s.exec(side) ?? [];
      copies.push(phase + (await put(transport, path)) + name);
    }
    job[role] = copies;
  }
  return job;
}

function putBundle(transport: Transport, script: string): Promise<string> {
  return withTemporary(`${system.parse(script).name}.zip`, async (packed) => {
    try {
      await promisify(execFile)("wasmill", ["bundle", `--output=${packed}`, "--", script], {
        signal: transport.signal,
      });
    } catch (error) {
      transport.signal?.throwIfAborted();
      const { code, stderr = "" } = error as { code?: unknown; stderr?: string };
      const said = stderr.trim().replace(/^error: /, "") || String(error);
      throw new BundleError(code === "ENOENT" ? "a bundle needs the program wasmill on the PATH" : said);
    }
    return put(transport, packed);
  });
}

async function put(transport: Transport, local: string): Promise<string> {
  if (local.startsWith(ON_GRID)) return local;
  if (!statSync(local, { throwIfNoEntry: false })?.isFile()) {
    throw invalid(
      `${local} is not a local file; write grid:PATH for one on the grid, and pack a folder for an archive`,
    );
  }
  const hash = await hashOf(local);
  const path = resolve(`.modules/${hash.slice(0, 16)}/${system.basename(local)}`, transport.home);
  if ((await find(transport, path))?.hash !== hash) await sendFile(transport, local, { path, overwrite: true });
  return path;
}
