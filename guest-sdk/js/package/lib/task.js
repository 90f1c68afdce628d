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
    if (map) await host.eachLine(map, job);
    if (mapRows) {
      const { Row } = await import("./row.js");
      await host.eachRow((cells) => mapRows.call(job, /** @type {any} */ (new Row(cells))));
    }
    await job.afterMap?.();
  } else if (name === "combine" && combine) {
    await host.eachGroup(combine, job);
  } else if (name === "reduce" && reduce) {
    await job.beforeReduce?.();
    await host.eachGroup(reduce, job);
    await job.afterReduce?.();
  } else if (partition) {
    const count = Number(parts);
    await host.eachKey((key) => partition.call(job, key, count));
  }
}
