// Makes the calls that clients.rs asks for, one on each line, with the installed package.

import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";

import { connect, WasmillError } from "wasmill-client";

let grid;

async function all(items, pick = (it) => it) {
  const picked = [];
  for await (const item of items) picked.push(pick(item));
  return picked;
}

const shown = (value) => inspect(value, { depth: Infinity, showHidden: true });

const calls = {
  async connect(url, token, retryFor) {
    grid = await connect({ url: url ?? undefined, token: token ?? undefined, retryFor });
    return shown(grid);
  },
  async copy(direction, source, target, overwrite) {
    const told = [];
    return { ...(await grid[direction](source, target, { overwrite, progress: (...it) => told.push(it) })), told };
  },
  write: async (path, lines) => (await grid.write(path, lines)).size,
  read: (path) => text(grid.read(path)),
  entries: (path) => all(grid.entries(path, { recursive: true }), (entry) => entry.path),
  user: async (name) => (await grid.api.user(name)).name,
  submit: async (job, key, bundle) => (await grid.submit(job, { idempotencyKey: key ?? undefined, bundle })).id,
  async wait(job) {
    let told = 0;
    const { state } = await (await grid.job(job)).wait({ progress: () => told++ });
    return { state, told };
  },
  kill: async (job) => (await (await grid.job(job)).kill()).state,
  logs: async (job) => all((await grid.job(job)).logs(), (log) => log.text),
  jobs: (name, value) => all(grid.jobs({ label: { [name]: value } }), (job) => job.id),
  async results(source, form) {
    const results = await (typeof source === "string" ? grid.results(source) : (await grid.job(source)).results());
    return (form === "bytes" ? text : all)(results[form]());
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...given] = JSON.parse(line);
  const answer = await calls[name](...given).then(
    (ok) => ({ ok }),
    (error) => {
      if (error instanceof TypeError) throw error;
      return {
        error: error instanceof WasmillError ? error.name : "LocalError",
        said: shown(error),
        failure: error.failure,
      };
    },
  );
  console.log(JSON.stringify(answer));
}
