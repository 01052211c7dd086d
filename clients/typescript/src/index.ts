/** The TypeScript client of agentd. Start at `connect`. */

export type { Options } from "./connection.js";
export * from "./errors.js";
export { Event, Mode, type AgentSpec, type Space, type Stats } from "./generated/agentd/v1/agentd.js";
export { connect, type Agent, type Host, type Spec } from "./host.js";
export type { Action, Mask, Numbers } from "./layout.js";
export * from "./spaces.js";
export type { Outcome, Row, Stream } from "./stream.js";
export type { Observation } from "./tensors.js";
