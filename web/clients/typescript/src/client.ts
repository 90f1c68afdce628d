// Where a program starts: one grid, as one user.

import { download } from "./download.js";
import { RefusedError } from "./errors.js";
import type { Created, Entry, JobInfo, JobState } from "./generated/models.js";
import { Operations } from "./generated/operations.js";
import { Job } from "./job.js";
import { putPrograms } from "./programs.js";
import { chunks } from "./reading.js";
import { Results } from "./results.js";
import { type JobSettings, requestOf } from "./settings.js";
import { type Connection, type Once, paged, Transport } from "./transport.js";
import { type CopyOptions, entries } from "./trees.js";
import { type Content, upload, write } from "./upload.js";

export interface SubmitOptions extends Once {
  /** Send a Python script with its own modules and its `requirements.txt`. That runs `wasmill bundle`. */
  bundle?: boolean;
  signal?: AbortSignal;
}

export interface JobFilter {
  state?: JobState;
  user?: string;
  queue?: string;
  /** Text in its number, user, modules, labels or paths. */
  search?: string;
  /** All must match. */
  label?: Record<string, string>;
}

/** Sees that the grid is there and takes the token. From then on, the client rides out its failures. */
export async function connect(connection: Connection = {}): Promise<Client> {
  return new Client(await Transport.connect(connection));
}

/** A user's way to one grid. A path that does not start with `/` is in the user's home. */
export class Client {
  readonly url: string;
  readonly home: string;
  /** Every route that takes and gives JSON. */
  readonly api: Operations;
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.url = transport.wire.url;
    this.home = transport.home;
    this.api = new Operations(transport);
    this.#transport = transport;
  }

  /** Closes its connections. Idle ones do not keep a process from ending. */
  close(): void {
    this.#transport.wire.close();
  }

  /**
   * Copies a local file or folder to `path`. A file goes into it if it is a folder or ends with `/`.
   *
   * Files that are there already with the same content are no error, and a large file goes on from where it broke off,
   * so after a failure call it again.
   */
  upload(local: string, path: string, options: CopyOptions = {}): Promise<Created> {
    return upload(this.#transport.until(options.signal), local, path, options);
  }

  /** Makes a file. A stream is first copied to a temporary file, so that it can be sent again. */
  write(path: string, content: Content, options: Omit<CopyOptions, "progress"> = {}): Promise<Entry> {
    return write(this.#transport.until(options.signal), { path, overwrite: options.overwrite ?? false }, content);
  }

  /** Copies a file or folder to `local`. A file goes into it if it is a folder. Each appears whole. */
  download(path: string, local: string, options: CopyOptions = {}): Promise<Created> {
    return download(this.#transport.until(options.signal), path, local, options);
  }

  /** The content of a file, as it is at the first chunk. */
  async *read(path: string, options: { signal?: AbortSignal } = {}): AsyncGenerator<Buffer> {
    const transport = this.#transport.until(options.signal);
    const entry = await new Operations(transport).stat(path);
    if (entry.kind !== "file") throw RefusedError.of("conflict", `${entry.path} is a folder`);
    yield* chunks(transport, [entry]);
  }

  /** What is in a folder, or what a glob matches. Each page is fetched when it is needed. */
  entries(path = ".", options: { recursive?: boolean } = {}): AsyncGenerator<Entry> {
    return entries(this.#transport, path, options.recursive ?? false);
  }

  /** Starts a job. Its modules and side files are local and get uploaded, unless they are written `grid:PATH`. */
  async submit(job: JobSettings, { bundle = false, idempotencyKey, signal }: SubmitOptions = {}): Promise<Job> {
    const transport = this.#transport.until(signal);
    const request = await putPrograms(transport, requestOf(job), bundle);
    return new Job(this.#transport, await new Operations(transport).submit(request, { idempotencyKey }));
  }

  /** One that was submitted earlier. */
  async job(id: number): Promise<Job> {
    return new Job(this.#transport, await this.api.job(id));
  }

  /** Those that fit, newest first, without their inputs, parameters, counters and failures. */
  async *jobs({ label: labels = {}, ...filter }: JobFilter = {}): AsyncGenerator<JobInfo> {
    const label =
      Object.entries(labels)
        .map((pair) => pair.join("="))
        .join(",") || undefined;
    for await (const page of paged((after?: number) => this.api.listJobs({ ...filter, label, after })))
      yield* page.items;
  }

  /** The output in a folder, whichever job wrote it. */
  results(folder: string): Promise<Results> {
    return Results.in(this.#transport, folder);
  }
}
