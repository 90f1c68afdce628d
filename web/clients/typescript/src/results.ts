// Reads what a job has written, part after part.

import type { Entry } from "./generated/models.js";
import { Operations } from "./generated/operations.js";
import { invalid, lastName, within } from "./paths.js";
import { chunks } from "./reading.js";
import type { Transport } from "./transport.js";
import { entries } from "./trees.js";

/** How one starts. Those of Hadoop Streaming have no ending to tell them by. */
const SEQUENCE_FILE = "SEQ\x06";

/** The parts of an output, as they were when they were listed. One that is replaced since is a `ConflictError`. */
export class Results {
  readonly #transport: Transport;

  private constructor(
    transport: Transport,
    /** In order, with those in `KEY=VALUE` folders, and without those of named outputs. */
    readonly parts: Entry[],
  ) {
    this.#transport = transport;
  }

  static async in(transport: Transport, folder: string): Promise<Results> {
    const [top, parts] = [await new Operations(transport).stat(folder), [] as Entry[]];
    if (top.kind !== "folder") throw invalid(`${top.path} is a file, and an output is a folder`);
    for await (const entry of entries(transport, top.path, true)) {
      const names = within(top.path, entry.path);
      const isPart = names.pop()?.startsWith("part-") && names.every((name) => name.includes("="));
      if (isPart && entry.kind === "file") parts.push(entry);
    }
    return new Results(transport, parts);
  }

  /** The bytes of all parts. */
  bytes(): AsyncGenerator<Buffer> {
    return chunks(this.#transport, this.parts);
  }

  /** The lines of all parts, without their ends. They must be UTF-8, and not compressed. */
  async *lines(): AsyncGenerator<string> {
    for await (const lines of this.#batches(["", "csv", "tsv", "jsonl"], "plain text")) {
      for (const line of lines) yield line;
    }
  }

  /** The records of all parts, which must be in the default format. A key with no tab after it has no value. */
  async *pairs(): AsyncGenerator<[key: string, value: string | undefined]> {
    for await (const lines of this.#batches([""], "keys and values in plain text")) {
      for (const line of lines) {
        const tab = line.indexOf("\t");
        yield tab < 0 ? [line, undefined] : [line.slice(0, tab), line.slice(tab + 1)];
      }
    }
  }

  async *#batches(endings: string[], what: string): AsyncGenerator<string[]> {
    const refuse = ({ path }: Entry, what: string) => invalid(`${path} is not ${what}; read its bytes, or download it`);
    const other = this.parts.find(({ path }) => !endings.includes(lastName(path).split(".").slice(1).join(".")));
    if (other) throw refuse(other, what);
    for (const part of this.parts) {
      // Were bad bytes replaced, two keys could become one.
      const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
      const decode = (chunk?: Buffer) => {
        try {
          return decoder.decode(chunk, { stream: chunk !== undefined });
        } catch {
          throw refuse(part, "UTF-8");
        }
      };
      let rest: string | undefined;
      for await (const chunk of chunks(this.#transport, [part])) {
        if (rest === undefined && chunk.toString("latin1", 0, 4) === SEQUENCE_FILE) throw refuse(part, what);
        const lines = decode(chunk).split("\n");
        lines[0] = (rest ?? "") + lines[0];
        rest = lines.pop() ?? "";
        yield lines;
      }
      const last = (rest ?? "") + decode();
      if (last) yield [last];
    }
  }
}
