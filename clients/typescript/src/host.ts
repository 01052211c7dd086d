/** A daemon and its agents. */

import { Connection, type Method, type Options, type Request, type Response } from "./connection.js";
import { Mode, type AgentInfo, type AgentSpec, type Space, type Stats } from "./generated/agentd/v1/agentd.js";
import { joinAction, joinMask, partsOf, splitAction } from "./layout.js";
import type { Action, Mask, Numbers, Part } from "./layout.js";
import { Stream } from "./stream.js";
import { decodeElements, decodeRows, Encoder, type Observation } from "./tensors.js";

export interface Spec {
  observationSpace: Space;
  actionSpace: Space;
  /** Left out, it is the adaptive algorithm that suits the spaces. */
  algorithm?: string;
  settings?: Record<string, number | string | boolean | number[]>;
  seed?: number | bigint;
  recipe?: "tuned" | "paper";
}

/** Connects to HOST:PORT, tls://HOST:PORT or unix:PATH; by default, to AGENTD_SERVER or 127.0.0.1:50051. */
export async function connect(address?: string, options: Options = {}): Promise<Host> {
  const connection = new Connection(address, options);
  try {
    await connection.wait();
  } catch (error) {
    connection.close();
    throw error;
  }
  return new Host(connection);
}

export class Host implements Disposable {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Makes and stores a learner. */
  async create(name: string, spec: Spec): Promise<Agent> {
    const { info } = await this.call("createAgent", { name, spec: { ...spec, seed: spec.seed?.toString() } });
    return new Agent(this.#connection, name, info!);
  }

  async agent(reference: string): Promise<Agent> {
    const { info } = await this.#connection.read("getAgent", { agent: reference });
    return new Agent(this.#connection, reference, info!);
  }

  /** Any unary call of the service, such as `call("publish", { agent: "maze@3" })`. */
  call<M extends Method>(method: M, request: Request<M>): Promise<Response<M>> {
    return this.#connection.write(method, request);
  }

  /** Ends this host's streams and its connection. */
  close(): void {
    this.#connection.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

/** A handle on NAME, NAME@latest, NAME@best or NAME@3. */
export class Agent {
  readonly spec: AgentSpec;
  readonly #connection: Connection;
  readonly #encoder: Encoder;
  readonly #actionParts: Part[];

  constructor(
    connection: Connection,
    readonly reference: string,
    info: AgentInfo,
  ) {
    this.spec = info.spec!;
    this.#connection = connection;
    this.#encoder = new Encoder(this.spec);
    this.#actionParts = partsOf(this.spec.actionSpace!);
  }

  async stats(): Promise<Stats> {
    return (await this.#connection.read("getStats", { agent: this.reference })).stats!;
  }

  /** Greedy actions for a batch. Changes nothing. */
  async act(observations: readonly Observation[], masks: readonly (Mask | undefined)[] = []): Promise<Action[]> {
    const { actions } = await this.#connection.read("act", {
      agent: this.reference,
      observations: this.#encoder.observations(observations),
      masks: this.#encoder.masks(masks),
    });
    return decodeRows(actions!);
  }

  /** The agent's own Q estimates for a batch, in reward units. */
  async values(observations: readonly Observation[], actions: readonly Numbers[]): Promise<number[]> {
    const { values } = await this.#connection.read("values", {
      agent: this.reference,
      observations: this.#encoder.observations(observations),
      actions: this.#encoder.actions(actions),
    });
    return decodeElements(values!);
  }

  /** The parts of a Dict or Tuple action by their paths. */
  splitAction(action: Numbers): Record<string, number[]> {
    return splitAction(this.#actionParts, action);
  }

  joinAction(parts: Record<string, Numbers>): Action {
    return joinAction(this.#actionParts, parts);
  }

  /**
   * A mask from each part's flags: one for each value of each of its dimensions in turn. A part that is left out
   * allows all. The path of a whole MultiDiscrete or MultiBinary is "".
   */
  joinMask(parts: Record<string, Mask | undefined>): Mask {
    return joinMask(this.#actionParts, parts);
  }

  /** Episodes on `lanes` environments. Only LEARN and UPLOAD change the agent. */
  stream(mode = Mode.EVALUATE, lanes = 1): Promise<Stream> {
    return Stream.open(this.#connection, this.#encoder, { agent: this.reference, mode, lanes });
  }

  /** Returns the new version's number once it is durable. `score` competes for NAME@best. */
  async save(score?: number): Promise<number> {
    return (await this.#connection.write("save", { name: this.reference, score })).version;
  }
}
