/** A gRPC connection to a daemon: credentials, deadlines, waiting for it, and its failures as typed errors. */

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { checkServerIdentity } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { parseAddress } from "./address.js";
import { AgentError, errorOfStatus, InvalidInput, TimedOut, Unreachable, WrongState } from "./errors.js";
import {
  AgentServiceDefinition as Service,
  InteractResponse,
  type DeepPartial,
  type MessageFns,
} from "./generated/agentd/v1/agentd.js";
import { BATCH_BYTES } from "./tensors.js";

/** Left out, the first five come from AGENTD_TOKEN, AGENTD_CA, AGENTD_CERTIFICATE, AGENTD_KEY and AGENTD_INSECURE=1. */
export interface Options {
  token?: string;
  /** The PEM file of the authority that signed the daemon's certificate. */
  ca?: string;
  /** PEM files, for mutual TLS. */
  certificate?: string;
  key?: string;
  /** Lets a token leave this machine without TLS. */
  insecure?: boolean;
  /** The time in which each call and each step must be answered; two minutes by default. */
  timeoutMs?: number;
  /** How long a daemon that is starting or restarting is awaited; ten seconds by default. */
  patienceMs?: number;
}

type Methods = typeof Service.methods;
export type Method = Exclude<keyof Methods, "interact">;
export type Request<M extends Method> = DeepPartial<ReturnType<Methods[M]["requestType"]["decode"]>>;
export type Response<M extends Method> = ReturnType<Methods[M]["responseType"]["decode"]>;

export const RETRY_MS = 50;
// Node's timers fire at once beyond this.
const LONGEST_MS = 2 ** 31 - 1;
const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  // A full batch and a little besides.
  "grpc.max_receive_message_length": BATCH_BYTES + 2 ** 20,
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 20_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 250,
  "grpc.use_local_subchannel_pool": 1,
  // Both keep records of every message, which slows each step.
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
};

export class Connection {
  readonly timeoutMs: number;
  readonly patienceMs: number;
  readonly #target: string;
  readonly #metadata = new grpc.Metadata();
  readonly #client: grpc.Client;
  readonly #streams = new Set<grpc.ClientDuplexStream<Uint8Array, InteractResponse>>();
  #closed = false;

  constructor(address: string | undefined, options: Options) {
    const { env } = process;
    const {
      target,
      isLocal,
      ip,
      tls: asked,
    } = parseAddress((address || env.AGENTD_SERVER || "127.0.0.1:50051").trim());
    const token = (options.token || env.AGENTD_TOKEN || "").trim();
    const ca = readFile(options.ca || env.AGENTD_CA);
    const certificate = readFile(options.certificate || env.AGENTD_CERTIFICATE);
    const key = readFile(options.key || env.AGENTD_KEY);
    const tls = asked || ca || certificate;
    if (!/^[!-~]*$/.test(token)) throw new InvalidInput("a token is one line of printable ASCII, without spaces");
    if (token && !(tls || isLocal || options.insecure || env.AGENTD_INSECURE === "1")) {
      throw new InvalidInput(
        `the token would reach ${target} unencrypted; use tls://${target}, or set AGENTD_INSECURE=1`,
      );
    }
    if (!certificate !== !key) throw new InvalidInput("a client certificate and its key go together");
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
    this.timeoutMs = Math.min(options.timeoutMs ?? 120_000, LONGEST_MS);
    this.patienceMs = Math.min(options.patienceMs ?? 10_000, LONGEST_MS);
    this.#target = target;
    const credentials = tls ? secure(ca, key, certificate, ip) : grpc.credentials.createInsecure();
    this.#client = new grpc.Client(target, credentials, {
      ...CHANNEL_OPTIONS,
      // gRPC would send the address as TLS's server name, which Node 26 refuses. `secure` still checks the address.
      ...(ip && { "grpc.ssl_target_name_override": "unnamed.invalid" }),
      "grpc.enable_http_proxy": Number(!isLocal),
    });
  }

  /** Gives a daemon that is starting or restarting some time to answer. */
  async wait(): Promise<void> {
    const deadline = Date.now() + this.patienceMs;
    while (true) {
      this.#checkOpen();
      try {
        await this.#send("/grpc.health.v1.Health/Check", new Uint8Array(), Math.max(1000, deadline - Date.now()));
        return;
      } catch (error) {
        if (Date.now() > deadline) {
          throw new Unreachable(
            `no daemon answers at ${this.#target}; start one with \`agentd serve\`, ` +
              `or check the address and TLS settings (${(error as grpc.ServiceError).details})`,
          );
        }
        await sleep(RETRY_MS);
      }
    }
  }

  /** A call that changes nothing, and so may be tried again. */
  async read<M extends Method>(method: M, request: Request<M>): Promise<Response<M>> {
    try {
      return await this.#call(method, request);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      return this.write(method, request);
    }
  }

  /** A call that is sent once. */
  async write<M extends Method>(method: M, request: Request<M>): Promise<Response<M>> {
    await this.wait();
    return this.#call(method, request);
  }

  interact(): grpc.ClientDuplexStream<Uint8Array, InteractResponse> {
    this.#checkOpen();
    const path = `/${Service.fullName}/${Service.methods.interact.name}`;
    const stream = this.#client.makeBidiStreamRequest(path, asBuffer, InteractResponse.decode, this.#metadata);
    this.#streams.add(stream);
    return stream.on("status", () => this.#streams.delete(stream));
  }

  error({ code, details }: Pick<grpc.StatusObject, "code" | "details">): AgentError {
    const daemon = `the daemon at ${this.#target}`;
    if (this.#closed) return new WrongState("the host is closed");
    if (code === grpc.status.DEADLINE_EXCEEDED)
      return new TimedOut(`${daemon} gave no answer within ${this.timeoutMs} ms`);
    if (code === grpc.status.OK) return new Unreachable(`${daemon} ended the stream`);
    // gRPC's words for the way in which a daemon hangs up on a client that has left its pings unanswered.
    if (code === grpc.status.RESOURCE_EXHAUSTED && details.startsWith("Bandwidth exhausted")) {
      return new Unreachable(`${daemon} hung up, as it does when this process is blocked for over 20 s`);
    }
    // A proxy whose replica died resets the stream, which gRPC reports as INTERNAL.
    if (code === grpc.status.UNAVAILABLE || code === grpc.status.CANCELLED || details.includes("RST_STREAM")) {
      return new Unreachable(`lost ${daemon} (${details})`);
    }
    return errorOfStatus(code, details);
  }

  close(): void {
    this.#closed = true;
    // An open stream would keep the process alive.
    for (const stream of this.#streams) stream.cancel();
    this.#client.close();
  }

  async #call<M extends Method>(method: M, request: Request<M>): Promise<Response<M>> {
    this.#checkOpen();
    const { name, requestType, responseType } = Service.methods[method];
    const bytes = serialise(requestType as MessageFns<object>, request as object);
    const reply = await this.#send(`/${Service.fullName}/${name}`, bytes, this.timeoutMs).catch((error) => {
      throw this.error(error);
    });
    return responseType.decode(reply) as Response<M>;
  }

  #send(path: string, request: Uint8Array, timeMs: number): Promise<Uint8Array> {
    const options = { deadline: Date.now() + timeMs };
    return new Promise((resolve, reject) => {
      this.#client.makeUnaryRequest(path, asBuffer, asBuffer, request, this.#metadata, options, (error, reply) =>
        error ? reject(error) : resolve(reply!),
      );
    });
  }

  #checkOpen(): void {
    if (this.#closed) throw new WrongState("the host is closed");
  }
}

/** Done before gRPC sees the request, since it would end the call over a value that does not fit its field. */
export function serialise<T>(type: MessageFns<T>, request: DeepPartial<T>): Uint8Array {
  try {
    return type.encode(type.fromPartial(request)).finish();
  } catch (error) {
    throw new InvalidInput(`the request cannot be sent: ${(error as Error).message}`);
  }
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function readFile(path?: string): Buffer | null {
  try {
    return path ? readFileSync(path) : null;
  } catch (error) {
    throw new InvalidInput(`cannot read ${path}: ${(error as Error).message}`);
  }
}

function secure(
  ca: Buffer | null,
  key: Buffer | null,
  certificate: Buffer | null,
  ip?: string,
): grpc.ChannelCredentials {
  try {
    return grpc.credentials.createSsl(ca, key, certificate, {
      checkServerIdentity: (name, presented) => checkServerIdentity(ip ?? name, presented),
    });
  } catch (error) {
    throw new InvalidInput(`the TLS files must be PEM, with a key that matches: ${(error as Error).message}`);
  }
}
