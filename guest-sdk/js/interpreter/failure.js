// Turns what a script threw into the host's message and stack, with the lines of its sources if it has a source map.

import { file, toText } from "#host";
import { show } from "./globals.js";

/** The host takes 8 KiB of the message and the stack together. */
const MAX_MESSAGE = 1500;
const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const MAP_COMMENT = "//# sourceMappingURL=data:application/json;base64,";

/** The globals of other runtimes that scripts reach for. */
const ELSEWHERE = [
  "process|global|Buffer|__dirname|__filename|window|document|navigator",
  "(set|clear)(Timeout|Interval|Immediate)",
  "fetch|URL|URLSearchParams|Blob|AbortController|(Readable|Writable|Transform|Compression|Decompression)Stream",
  "crypto|structuredClone|Intl|WebAssembly",
];

/** @type {[RegExp, string][]} */
const ADVICE = [
  [/^RangeError: Maximum call stack size/, "it recurses too deep"],
  [
    /^ReferenceError: (require|module|exports) is not defined/,
    "a job is an ES module. For CommonJS and npm packages, `wasmill new js NAME` makes a project that bundles them",
  ],
  [
    new RegExp(`^ReferenceError: (${ELSEWHERE.join("|")}) is not defined`),
    "a job runs on QuickJS, which has the language but not Node.js or a browser",
  ],
];

/** @param {unknown} thrown */
export function explain(thrown) {
  const causes = [thrown];
  for (let last = thrown; last instanceof Error && last.cause !== undefined && causes.length < 5; ) {
    causes.push((last = last.cause));
  }
  const message = causes.map((cause) => (cause instanceof Error ? String(cause) : show(cause))).join(": ");
  const advice = ADVICE.find(([symptom]) => symptom.test(message));
  const frames = (thrown instanceof Error ? String(thrown.stack) : "")
    .split("\n")
    .filter((frame) => frame.trim() && !/\(native\)$|[( ]wasmill:/.test(frame))
    .map((frame) => frame.trim().replace(/^at /, ""))
    .map((frame) => frame.replace(/(?<=^|\()([^(]+):(\d+):(\d+)(?=\)?$)/, inSource));
  return `${message.slice(0, MAX_MESSAGE)}${advice ? `; ${advice[1]}` : ""}\0${frames.join("\n")}`;
}

/** @type {Map<string, { sources: string[], lines: number[][][] } | undefined>} */
const sourceMaps = new Map();

/** @type {(place: string, script: string, line: string, column: string) => string} */
function inSource(place, script, line, column) {
  if (!sourceMaps.has(script)) sourceMaps.set(script, sourceMapOf(script));
  const map = sourceMaps.get(script);
  const segments = map?.lines[Number(line) - 1];
  const segment = segments?.findLast(([start]) => start < Number(column)) ?? segments?.[0];
  return map && segment ? `${map.sources[segment[1]]}:${segment[2] + 1}:${segment[3] + 1}` : place;
}

/**
 * A segment is a column of the script, and a source with its line and column. Each is written as a step from the last.
 * @param {string} script
 */
function sourceMapOf(script) {
  const text = toText(file(script) ?? "");
  const at = text.lastIndexOf(MAP_COMMENT);
  if (at < 0) return undefined;
  try {
    const json = Uint8Array.from(atob(text.slice(at + MAP_COMMENT.length)), (letter) => letter.charCodeAt(0));
    /** @type {{ sources: string[], mappings: string }} */
    const { sources, mappings } = JSON.parse(toText(json));
    let last = [0, 0, 0, 0];
    const lines = mappings.split(";").map((line) => {
      last = last.with(0, 0);
      return line.split(",").flatMap((segment) => {
        const steps = numbers(segment);
        last = last.map((number, index) => number + (steps[index] ?? 0));
        return steps.length >= 4 ? [last] : [];
      });
    });
    return { sources, lines };
  } catch {
    // The script's own lines are better than none.
    return undefined;
  }
}

/**
 * Five bits to a letter, the lowest first, with a sixth that says that more follow. The lowest of all is the sign.
 * @param {string} segment
 */
function numbers(segment) {
  const found = [];
  let [number, shift] = [0, 0];
  for (const letter of segment) {
    const digit = BASE64.indexOf(letter);
    [number, shift] = [number | ((digit & 31) << shift), shift + 5];
    if (digit & 32) continue;
    found.push(number & 1 ? -(number >> 1) : number >> 1);
    [number, shift] = [0, 0];
  }
  return found;
}
