// A job's settings, which REST names with dashes and JavaScript in camel case.

import type { JobRequest } from "./generated/models.js";
import { invalid } from "./paths.js";

type CamelCase<Name> = Name extends `${infer First}-${infer Rest}` ? `${First}${Capitalize<CamelCase<Rest>>}` : Name;

/** The flags of `wasmill submit`. `--output-format` is `outputFormat`, or `"output-format"` as in REST. */
export type JobSettings = JobRequest & { [Name in keyof JobRequest as CamelCase<Name>]: JobRequest[Name] };

/** The names within `param`, `label` and `hadoop` are the user's own, and stay as they are. */
export function requestOf(settings: JobSettings): JobRequest {
  const request = new Map<string, unknown>();
  for (const [name, value] of Object.entries(settings)) {
    if (value === undefined) continue;
    const dashed = name.replace(/(?<=[a-z])[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (request.has(dashed)) throw invalid(`the job has ${dashed} twice, in two spellings`);
    request.set(dashed, value);
  }
  return Object.fromEntries(request);
}
