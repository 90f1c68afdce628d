// Turns routes into requests, and answers into values or errors.

import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";

import { GarbledError, RefusedError, SettingError } from "./errors.js";
import type { ProblemDocument, User } from "./generated/models.js";
import { escape, invalid } from "./paths.js";
import { Patience } from "./retry.js";
import { type Request, SHORT_BYTES, Wire } from "./wire.js";

/** Which grid, and as whom. */
export interface Connection {
  /** By default `WASMILL_URL`. */
  url?: string;
  /** By default `WASMILL_TOKEN`. */
  token?: string;
  /** The only authorities to trust, in PEM. By default they are Node's, and the grid's own, which the token pins. */
  ca?: string | Buffer;
  /** For how many seconds to ride out a failure, once the grid has been reached. By default 30. */
  retryFor?: number;
}

export interface Once {
  /** Sent again with the same one within a day, from any process, a change takes effect once. */
  idempotencyKey?: string;
}

type Names = Record<string, string | number>;
type Query = Record<string, string | number | boolean | undefined>;

export class Transport {
  private constructor(
    readonly wire: Wire,
    readonly home: string,
    private readonly retryFor: number,
    readonly signal?: AbortSignal,
  ) {}

  static async connect({ url, token, ca, retryFor = 30 }: Connection): Promise<Transport> {
    const wire = await Wire.to(given(url, "WASMILL_URL"), given(token, "WASMILL_TOKEN"), ca);
    // A wrong address is told at once. Only a grid that has been reached is waited for.
    const user = await new Transport(wire, "/", 0).call<User>("GET", "/api/v1/me", {}, {});
    return new Transport(wire, `/home/${user.name}`, retryFor);
  }

  /** The same, with calls that this signal ends too. */
  until(signal: AbortSignal | undefined): Transport {
    return signal ? new Transport(this.wire, this.home, this.retryFor, signal) : this;
  }

  patience(): Patience {
    return new Patience(this.retryFor, this.signal);
  }

  target(route: string, names: Names, query: Query = {}): string {
    const path = route.replace(/{(\w+)}/g, (_, name: string) => escape(name, names[name], this.home));
    const pairs = Object.entries(query).filter(([, value]) => value != null);
    const search = new URLSearchParams(pairs.map(([name, value]): [string, string] => [name, String(value)]));
    return pairs.length > 0 ? `${path}?${search}` : path;
  }

  /** JSON in and out. A change takes effect once, however often it has to be sent. */
  async call<T>(method: string, route: string, names: Names, options: object, body?: unknown): Promise<T> {
    const { idempotencyKey = randomUUID(), ...query } = options as Once & Query;
    if (!/^[ -~]{1,255}$/.test(idempotencyKey)) throw invalid("an idempotency key is 1 to 255 ASCII characters");
    const request = {
      method,
      target: this.target(route, names, query),
      headers: method === "GET" ? {} : { "idempotency-key": idempotencyKey, "content-type": "application/json" },
      body: body === undefined ? undefined : Buffer.from(JSON.stringify(body)),
    };
    return this.patience().persist(() => this.ask(request));
  }

  /** Sends a request once, and gives the JSON of its answer. */
  async ask<T>(request: Request): Promise<T> {
    const response = await this.open(request);
    const value = parse(await this.wire.bytes(response));
    if (value === undefined && response.statusCode !== 204) throw this.garbled("what came is not JSON");
    return value as T;
  }

  /** Sends a request once. The answer is a success. */
  async open(request: Request): Promise<IncomingMessage> {
    const response = await this.wire.send(request, this.signal);
    const { statusCode: status = 0, headers } = response;
    if (status >= 200 && status < 300) return response;
    const asked = /^\d+$/.test(headers["retry-after"] ?? "") ? Number(headers["retry-after"]) : undefined;
    const problem = parse(await this.wire.bytes(response, SHORT_BYTES)) as Partial<ProblemDocument> | undefined;
    if (problem?.reason && problem.detail) {
      throw RefusedError.of(problem.reason, problem.detail, problem.retry_after ?? asked);
    }
    // From a proxy that is busy, or whose coordinator is restarting.
    const away = this.wire.lost(`status ${status}`);
    if ([429, 502, 503, 504].includes(status) && asked !== undefined) {
      throw RefusedError.of("unavailable", away.message, asked);
    }
    throw [502, 503, 504].includes(status) ? away : this.garbled(`status ${status}`);
  }

  garbled(cause: string): GarbledError {
    return new GarbledError(`${this.wire.url} did not answer as a grid does: ${cause}`);
  }
}

/** Each page in turn. `fetch` takes the `next` of the one before. */
export async function* paged<C, P extends { next?: C | null }>(fetch: (after?: C) => Promise<P>): AsyncGenerator<P> {
  let after: C | undefined;
  do {
    const page = await fetch(after);
    yield page;
    after = page.next ?? undefined;
  } while (after !== undefined);
}

/** An empty one is not made up for, lest a program whose lookup failed go on as someone else. */
function given(value: string | undefined, variable: string): string {
  const text = value ?? process.env[variable];
  if (!text) throw new SettingError(`set ${variable}, or pass its value to connect`);
  return text.trim();
}

function parse(text: Buffer): unknown {
  try {
    return JSON.parse(text.toString());
  } catch {
    return undefined;
  }
}
