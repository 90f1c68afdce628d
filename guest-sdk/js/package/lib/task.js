// Checks a job, and runs one of its functions for the host.

import * as host from "#host";

/** @import { Job } from "../index.js" */

const FUNCTIONS = [
  "beforeMap",
  "map",
  "mapRows",
  "afterMap",
  "combine",
  "partition",
  "beforeReduce",
  "reduce",
  "afterReduce",
];
/** @type {Record<string, unknown[]>} */
const CHOICES = { combiner: ["sum", "count", "min", "max"], order: ["key", "none", "total"] };

/** @param {Job<any, any>} job */
export function check(job) {
  if (typeof job !== "object" || !job) {
    throw new TypeError('a script must end with `export default job({ map(line) { … } })`, with `job` from "wasmill"');
  }
  for (const [name, value] of Object.entries(job)) {
    const wanted = value !== undefined && wantedOf(name, value);
    if (wanted) throw new TypeError(`a job's \`${name}\` ${wanted}`);
  }
  if (job.map && job.mapRows) throw new TypeError("a job cannot have both `map` and `mapRows`");
  if (job.combine && job.combiner) throw new TypeError("a job cannot have both `combine` and `combiner`");
  if (!job.reduce && (job.beforeReduce || job.afterReduce)) {
    throw new TypeError("`beforeReduce` and `afterReduce` need a `reduce`");
  }
}

/** @type {(name: string, value: any) => string | false} */
function wantedOf(name, value) {
  if (FUNCTIONS.includes(name)) {
    if (typeof value !== "function") return "must be a function";
    return value.constructor.name.includes("Generator") && "cannot yield; call emit(key, value)";
  }
  if (name === "reducers") return !(Number.isInteger(value) && value >= 0) && "must be a whole number";
  if (Object.hasOwn(CHOICES, name))
    return !CHOICES[name].includes(value) && `must be one of ${CHOICES[name].join(", ")}`;
  return `means nothing; a job has ${[...FUNCTIONS, ...Object.keys(CHOICES), "reducers"].join(", ")}`;
}

/**
 * Runs the loop over a function, which must not be one that returns its output. An arrow function returns things by
 * the way, and a task may have nothing to emit, so one that names `emit`, or has a finish to emit for it, is trusted.
 * @type {(job: any, name: string, loop: () => unknown, finish?: unknown) => Promise<void>}
 */
async function run(job, name, loop, finish) {
  host.onlyReturned();
  await loop();
  if (host.onlyReturned() && !finish && !/\bemit(To)?\d*\(/.test(String(job[name]))) {
    throw new TypeError(
      `\`${name}\` returned values and emitted nothing, but what it returns is not written; call emit(key, value). ` +
        "If it is meant to write nothing, have it return nothing",
    );
  }
}

/** @type {(job: Job<any, any>, name: string) => Promise<void>} */
export async function perform(job, name) {
  const { map, mapRows, combine, reduce, partition, combiner, order, reducers } = job ?? {};
  // A flag may overrule the script's `reducers`, so only the host knows whether the job is map-only.
  const parts = host.param("WASMILL_PARTS");
  host.begin(name !== "partition", name === "combine" || (name === "map" && parts !== "0"), name === "combine");
  if (name === "describe") {
    check(job);
    for (const [each, has] of Object.entries({ map: map ?? mapRows, combine, reduce, partition })) {
      if (has) host.emit("function", each);
    }
    for (const [key, value] of Object.entries({ input: mapRows && "rows", combiner, order, reducers })) {
      if (value !== undefined) host.emit(key, value);
    }
    host.begin(false, false, false);
  } else if (name === "map") {
    await job.beforeMap?.();
    if (map) await run(job, "map", () => host.eachLine(map, job), job.afterMap);
    if (mapRows) {
      const { Row } = await import("./row.js");
      const loop = () => host.eachRow((cells) => mapRows.call(job, /** @type {any} */ (new Row(cells))));
      await run(job, "mapRows", loop, job.afterMap);
    }
    await job.afterMap?.();
  } else if (name === "combine" && combine) {
    await run(job, "combine", () => host.eachGroup(combine, job));
  } else if (name === "reduce" && reduce) {
    await job.beforeReduce?.();
    await run(job, "reduce", () => host.eachGroup(reduce, job), job.afterReduce);
    await job.afterReduce?.();
  } else if (partition) {
    const count = Number(parts);
    await host.eachKey((key) => partition.call(job, key, count) ?? null);
  }
}
