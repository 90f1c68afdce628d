// Fetches files, and goes on from where one broke off unless it has been replaced.

import type { Entry } from "./generated/models.js";
import type { Transport } from "./transport.js";
import { FILES } from "./trees.js";

/** The content that each of these files had when it was described, one after another. */
export async function* chunks(transport: Transport, files: Entry[]): AsyncGenerator<Buffer> {
  for (const { path, id, size } of files) {
    const [target, patience] = [transport.target(FILES, { path }, { id }), transport.patience()];
    for (let at = 0; at < size; ) {
      try {
        const response = await transport.open({ method: "GET", target, headers: { range: `bytes=${at}-${size - 1}` } });
        if (at > 0 && response.statusCode !== 206) {
          response.destroy();
          throw transport.garbled("a whole file came in place of a range");
        }
        for await (const chunk of transport.wire.chunks(response)) {
          const wanted = chunk.subarray(0, size - at);
          at += wanted.length;
          patience.renew();
          yield wanted;
        }
        if (at < size) throw transport.wire.lost(`${path} broke off`);
      } catch (error) {
        await patience.bear(error);
      }
    }
  }
}
