/** Episodes, at one round trip a step. */

import { setTimeout as sleep } from "node:timers/promises";
import { Call } from "./call.js";
import { RETRY_MS, serialise, type Connection } from "./connection.js";
import { EpisodeLost, errorOfStatus, TimedOut, Unreachable, WrongState } from "./errors.js";
import { Event, InteractRequest, type InteractResponse, type Open, type Step } from "./generated/agentd/v1/agentd.js";
import type { Action, Mask, Numbers } from "./layout.js";
import { decodeRows, type Encoder, type Observation } from "./tensors.js";

/** What happened in one environment. */
export interface Row {
  lane: number;
  event: Event;
  observation: Observation;
  /** Only a START row may leave it out. */
  reward?: number;
  mask?: Mask;
  /** The action that really led here. Give it in all rows of an exchange, or in none. */
  taken?: Numbers;
}

export interface Outcome {
  terminated?: boolean;
  truncated?: boolean;
  mask?: Mask;
}

type Opening = Pick<Open, "agent" | "mode" | "lanes">;

/** Await each step before the next. After a loss, the stream reopens, but it never sends a learned step twice. */
export class Stream implements AsyncDisposable {
  readonly #connection: Connection;
  readonly #encoder: Encoder;
  readonly #opening: Opening;
  #call?: Call;
  #sequence = 0;
  #closed = false;
  #underWay?: Promise<Action[]>;

  private constructor(connection: Connection, encoder: Encoder, opening: Opening) {
    this.#connection = connection;
    this.#encoder = encoder;
    this.#opening = opening;
  }

  static async open(connection: Connection, encoder: Encoder, opening: Opening): Promise<Stream> {
    const stream = new Stream(connection, encoder, opening);
    await stream.#connect();
    return stream;
  }

  /** Begins an episode on lane 0, abandoning any running one, and returns its first action. */
  async start(observation: Observation, { mask }: Pick<Outcome, "mask"> = {}): Promise<Action> {
    return (await this.exchange([{ lane: 0, event: Event.START, observation, mask }]))[0];
  }

  /** Returns the next action, or undefined once the episode has ended. */
  async step(observation: Observation, reward: number, outcome: Outcome = {}): Promise<Action | undefined> {
    const event = outcome.terminated ? Event.TERMINATED : outcome.truncated ? Event.TRUNCATED : Event.STEP;
    return (await this.exchange([{ lane: 0, event, observation, reward, mask: outcome.mask }]))[0];
  }

  /** Steps any lanes together, and returns an action for each START or STEP row. */
  async exchange(rows: readonly Row[]): Promise<Action[]> {
    if (this.#closed) throw new WrongState("the stream is closed");
    if (this.#underWay) throw new WrongState("a step is still under way; await it before sending the next");
    try {
      return await (this.#underWay = this.#exchange(rows));
    } finally {
      this.#underWay = undefined;
    }
  }

  /** Abandons any running episodes. Their steps stay learned, and none becomes terminal. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await Promise.allSettled([this.#underWay]);
    await this.#call?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #exchange(rows: readonly Row[]): Promise<Action[]> {
    const step = this.#encode(rows);
    const onlyStarts = step.events.every((event) => event === Event.START);
    if (!this.#call) {
      if (!onlyStarts) throw new EpisodeLost("this episode was lost with the connection; call start");
      await this.#connect();
    }
    try {
      return await this.#send(step);
    } catch (error) {
      if (error instanceof TimedOut) {
        throw new TimedOut(`${error.message}; the episode is lost, and the next start reconnects`);
      }
      if (!(error instanceof Unreachable)) throw error;
      if (!onlyStarts || step.events.length < this.#opening.lanes) throw await this.#lost(error);
      // No episode goes on, so nothing was lost.
      await this.#connect();
      return this.#send(step);
    }
  }

  /** Opening changes nothing, so it is tried again: a load balancer may first pick a dead replica. */
  async #connect(): Promise<void> {
    const deadline = Date.now() + this.#connection.patienceMs;
    const request = serialise(InteractRequest, { open: this.#opening });
    this.#sequence = 0;
    while (!this.#call) {
      await this.#connection.wait();
      try {
        this.#call = new Call(this.#connection);
        await this.#roundTrip(request);
      } catch (error) {
        if (!(error instanceof Unreachable) || Date.now() > deadline) throw error;
        await sleep(RETRY_MS);
      }
    }
  }

  #encode(rows: readonly Row[]): Omit<Step, "sequence"> {
    const taken = rows.flatMap((row) => (row.taken === undefined ? [] : [row.taken]));
    return {
      lanes: rows.map((row) => row.lane),
      events: rows.map((row) => row.event),
      observations: this.#encoder.observations(rows.map((row) => row.observation)),
      // The daemon refuses NaN, so a forgotten reward is never learned as 0.
      rewards: rows.map((row) => row.reward ?? (row.event === Event.START ? 0 : NaN)),
      masks: this.#encoder.masks(rows.map((row) => row.mask)),
      takenActions: taken.length ? this.#encoder.actions(taken) : undefined,
      foreignRows: [],
    };
  }

  async #send(step: Omit<Step, "sequence">): Promise<Action[]> {
    const request = serialise(InteractRequest, { step: { ...step, sequence: this.#sequence + 1 } });
    const { refusal, actions } = await this.#roundTrip(request);
    if (refusal) throw errorOfStatus(refusal.code, refusal.message);
    this.#sequence += 1;
    return decodeRows(actions!.actions!);
  }

  async #roundTrip(request: Uint8Array): Promise<InteractResponse> {
    try {
      return await this.#call!.roundTrip(request);
    } catch (error) {
      this.#call = undefined;
      throw error;
    }
  }

  async #lost(cause: Unreachable): Promise<EpisodeLost> {
    const [name] = this.#opening.agent.split("@");
    const summary = `episode lost: ${cause.message}`;
    try {
      // Not `read`, whose first try at a daemon that hangs would outlast the patience.
      const { steps } = (await this.#connection.write("getStats", { agent: name })).stats!;
      return new EpisodeLost(`${summary}; ${name} now stands at step ${steps}`, steps);
    } catch {
      return new EpisodeLost(`${summary}; once the daemon is back, ${name} resumes from its last save`);
    }
  }
}
