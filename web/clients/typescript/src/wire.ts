// Sends one request to one grid, and to no other host. Decides whose certificates count before a token is sent.

import { X509Certificate } from "node:crypto";
import * as http from "node:http";
import * as https from "node:https";
import { pipeline } from "node:stream/promises";
import { createSecureContext, type TLSSocket } from "node:tls";

import { blake3 } from "hash-wasm";

import { SettingError, UnreachableError, UntrustedError } from "./errors.js";

const CONNECT_MS = 10_000;
/** Longer than the grid takes to give up on a node. */
const SILENCE_MS = 150_000;
/** How long a body waits to be asked for, in case something on the way knows no `Expect`. */
const CONTINUE_MS = 10_000;
/** Far more than a certificate or a problem document. */
export const SHORT_BYTES = 1 << 20;
const PIN_BYTES = 16;

export interface Request {
  method: string;
  /** The path and the query, as they are sent. */
  target: string;
  headers?: http.OutgoingHttpHeaders;
  /** A stream is sent only once the grid has said that it will take it. */
  body?: Uint8Array | AsyncIterable<Uint8Array>;
}

export class Wire {
  readonly url: string;
  readonly #address: URL;
  readonly #token: string;
  #agent = new http.Agent({ keepAlive: true });

  private constructor(url: string, token: string) {
    if (!/^wm1_[\w-]{64}$/.test(token)) {
      throw new SettingError("that is not a whole API token; `wasmill admin token create` makes one");
    }
    const address = URL.canParse(url) ? new URL(url) : undefined;
    // What is wrong is not repeated, since it may hold a password.
    if (!address || !/^https?:$/.test(address.protocol) || address.href !== address.origin + address.pathname) {
      throw new SettingError("that is not a grid's address; write it as http://127.0.0.1:7420");
    }
    this.url = address.href.replace(/\/+$/, "");
    this.#address = address;
    this.#token = token;
  }

  static async to(url: string, token: string, ca: string | Buffer | undefined): Promise<Wire> {
    const wire = new Wire(url, token);
    if (wire.#address.protocol === "https:") {
      const secureContext = createSecureContext({ ca: ca ?? (await wire.#authorities()) });
      wire.#agent = new https.Agent({ keepAlive: true, secureContext });
    }
    return wire;
  }

  close(): void {
    this.#agent.destroy();
  }

  /** The answer, whatever its status. Its body is to be read with `chunks` or `bytes`. */
  send(request: Request, signal?: AbortSignal): Promise<http.IncomingMessage> {
    const headers = { ...request.headers, authorization: `Bearer ${this.#token}`, "user-agent": "wasmill-client-node" };
    return this.#exchange({ ...request, headers }, this.#agent, signal);
  }

  async *chunks(response: http.IncomingMessage): AsyncGenerator<Buffer> {
    try {
      yield* response;
    } catch (error) {
      throw this.lost(error);
    }
  }

  async bytes(response: http.IncomingMessage, mostBytes = Infinity): Promise<Buffer> {
    const chunks = [];
    for await (const chunk of this.chunks(response)) {
      chunks.push(chunk);
      if ((mostBytes -= chunk.length) < 0) break;
    }
    return Buffer.concat(chunks);
  }

  lost(cause: unknown): UnreachableError {
    const said = cause instanceof Error ? cause.message || (cause as NodeJS.ErrnoException).code : cause;
    return new UnreachableError(`cannot reach the grid at ${this.url}: ${String(said)}`);
  }

  /**
   * The grid's own, if the token pins it and it has signed what the server shows. Otherwise none, which leaves Node's,
   * with any that it was started with. Nothing secret is sent to find out.
   */
  async #authorities(): Promise<string | undefined> {
    const stranger = new https.Agent({ rejectUnauthorized: false });
    const response = await this.#exchange({ method: "GET", target: "/api/v1/authority" }, stranger);
    const shown = (response.socket as TLSSocket).getPeerX509Certificate();
    const pem = await this.bytes(response, SHORT_BYTES);
    let own;
    try {
      own = new X509Certificate(pem);
    } catch {
      return undefined;
    }
    const pin = Buffer.from(this.#token.slice(4), "base64url").subarray(-PIN_BYTES).toString("hex");
    // Only the certificate that was hashed, since the text may hold more.
    return (await blake3(own.raw)).startsWith(pin) && shown?.checkIssued(own) ? own.toString() : undefined;
  }

  #exchange(sent: Request, agent: http.Agent, signal?: AbortSignal): Promise<http.IncomingMessage> {
    const { method, target, body } = sent;
    const isStream = body !== undefined && Symbol.asyncIterator in body;
    const headers = { ...sent.headers, ...(isStream && { expect: "100-continue" }) };
    const path = this.#address.pathname.replace(/\/+$/, "") + target;
    return new Promise((resolve, reject) => {
      const request = http.request(this.#address, { method, path, headers, agent, signal, timeout: CONNECT_MS });
      request.setTimeout(SILENCE_MS);
      request.on("timeout", () => request.destroy(new Error("it is silent")));
      request.on("error", (error: NodeJS.ErrnoException) => {
        const isUntrusted =
          error.code && String((request.socket as TLSSocket | null)?.authorizationError) === error.code;
        reject(isUntrusted ? new UntrustedError(`cannot trust ${this.url}: ${error.message}`) : this.lost(error));
      });
      request.on("response", (response) => {
        // A refusal may come before the whole body has gone, and then the connection is of no more use.
        response.on("close", () => request.writableEnded || request.destroy());
        resolve(response);
      });
      if (isStream) sendWhenAsked(body, request, reject);
      else request.end(body);
    });
  }
}

/** `fail` hears of the body's own failure, before the request breaks off for it. */
function sendWhenAsked(body: AsyncIterable<Uint8Array>, request: http.ClientRequest, fail: (error: unknown) => void) {
  const forget = () => {
    clearTimeout(timer);
    request.off("continue", start);
  };
  const start = () => {
    forget();
    // The request has a listener for its own errors.
    pipeline(async function* () {
      try {
        yield* body;
      } catch (error) {
        fail(error);
        throw error;
      }
    }, request).catch(() => request.destroy());
  };
  const timer = setTimeout(start, CONTINUE_MS);
  request.on("continue", start).on("response", forget).on("close", forget);
}
