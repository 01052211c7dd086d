/** Every way that a call can fail. docs/protocol.md gives the causes. */

import { status } from "@grpc/grpc-js";

/** The base of every failure. On its own, it is a fault inside the daemon. */
export class AgentError extends Error {
  override readonly name = this.constructor.name;

  /** The gRPC status code. */
  readonly code: status = status.INTERNAL;
}

export class InvalidInput extends AgentError {
  override readonly code = status.INVALID_ARGUMENT;
}
export class NotFound extends AgentError {
  override readonly code = status.NOT_FOUND;
}
export class AlreadyExists extends AgentError {
  override readonly code = status.ALREADY_EXISTS;
}
export class WrongState extends AgentError {
  override readonly code = status.FAILED_PRECONDITION;
}
export class Busy extends AgentError {
  override readonly code = status.ABORTED;
}
export class LimitExceeded extends AgentError {
  override readonly code = status.RESOURCE_EXHAUSTED;
}
export class Unauthenticated extends AgentError {
  override readonly code = status.UNAUTHENTICATED;
}
export class NotAllowed extends AgentError {
  override readonly code = status.PERMISSION_DENIED;
}
export class Damaged extends AgentError {
  override readonly code = status.DATA_LOSS;
}
export class Diverged extends AgentError {
  override readonly code = status.OUT_OF_RANGE;
}
export class Unreachable extends AgentError {
  override readonly code = status.UNAVAILABLE;
}
export class TimedOut extends AgentError {
  override readonly code = status.DEADLINE_EXCEEDED;
}

/** The connection or the daemon went away in mid-episode. The next `start` reconnects. */
export class EpisodeLost extends Unreachable {
  constructor(
    message: string,
    /** The step count at which the agent now stands, unless the daemon is still away. */
    readonly steps?: number,
  ) {
    super(message);
  }
}

const CLASSES = [
  InvalidInput,
  NotFound,
  AlreadyExists,
  WrongState,
  Busy,
  LimitExceeded,
  Unauthenticated,
  NotAllowed,
  Damaged,
  Diverged,
  Unreachable,
  TimedOut,
];
const BY_CODE = new Map<status, typeof AgentError>(CLASSES.map((Class) => [new Class().code, Class]));

/** The error that belongs to a gRPC status code. */
export function errorOfStatus(code: status, message: string): AgentError {
  return new (BY_CODE.get(code) ?? AgentError)(message);
}
