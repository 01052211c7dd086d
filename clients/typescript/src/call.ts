/** One Interact call, as round trips. gRPC has deadlines only for whole calls, so each step has a timer. */

import { status, type ClientDuplexStream } from "@grpc/grpc-js";
import type { Connection } from "./connection.js";
import type { AgentError } from "./errors.js";
import type { InteractResponse } from "./generated/agentd/v1/agentd.js";

const CLOSE_MS = 1000;

export class Call {
  readonly #connection: Connection;
  readonly #stream: ClientDuplexStream<Uint8Array, InteractResponse>;
  #waiting?: { resolve(response: InteractResponse): void; reject(error: AgentError): void };
  #failure?: AgentError;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#stream = connection
      .interact()
      .on("data", (response) => this.#waiting?.resolve(response))
      .on("status", (ending) => this.#fail(connection.error(ending)))
      // The status says the same, but an error with no listener would end the process.
      .on("error", () => {});
  }

  /** Once this has failed, the call is over. */
  roundTrip(request: Uint8Array): Promise<InteractResponse> {
    return this.#await(() => this.#stream.write(request), this.#connection.timeoutMs);
  }

  /** Waits briefly for the daemon's end of the stream, which frees its place there. */
  async close(): Promise<void> {
    await this.#await(() => this.#stream.end(), CLOSE_MS).catch(() => {});
  }

  async #await(send: () => void, timeMs: number): Promise<InteractResponse> {
    if (this.#failure) throw this.#failure;
    const timer = setTimeout(() => {
      this.#fail(this.#connection.error({ code: status.DEADLINE_EXCEEDED, details: "" }));
      this.#stream.cancel();
    }, timeMs);
    try {
      return await new Promise((resolve, reject) => {
        this.#waiting = { resolve, reject };
        send();
      });
    } finally {
      clearTimeout(timer);
    }
  }

  #fail(error: AgentError): void {
    this.#failure ??= error;
    this.#waiting?.reject(this.#failure);
  }
}
