/**
 * Lets the Python tests call this client. Each line in is a JSON list of a command and its arguments, and each line
 * out is its result or its error. tests/clients/driver.cc takes the same commands, but for `overlap`.
 */

import { createInterface } from "node:readline";
import * as agentd from "agentd-client";
import { box, dict, discrete, multiBinary, multiDiscrete, tuple, type Mask, type Observation } from "agentd-client";

const push = box([2], { low: [0, -5], high: [10, 1] });
const mixed = (counts: number[]) =>
  dict({
    turn: discrete(3, -1),
    arm: tuple([box([2], { low: 0, high: 9, dtype: "uint8" }), multiDiscrete(counts), multiBinary([2])]),
    push,
  });
const SPACES: Record<string, agentd.Space> = {
  nested: dict({
    turn: discrete(3, -1),
    arm: tuple([box([2, 2]), multiBinary([2])]),
    pixels: box([2], { low: 0, high: 255, dtype: "uint8" }),
  }),
  push,
  mixed: mixed([2, 3]),
  many: mixed(Array(8).fill(5)),
  buttons: multiDiscrete([2, 3]),
  three: discrete(3, -1),
};

let host: agentd.Host | undefined;
let agent: agentd.Agent;
let stream: agentd.Stream;

const commands: Record<string, (...given: never[]) => unknown> = {
  async connect(address: string, options: agentd.Options) {
    host?.close();
    host = await agentd.connect(address, options);
  },
  async create(name: string, observations: string, actions: string, algorithm: string, settings: {}, seed: string) {
    const spaces = { observationSpace: SPACES[observations], actionSpace: SPACES[actions] };
    agent = await host!.create(name, { ...spaces, algorithm, settings, seed: BigInt(seed) });
  },
  agent: async (reference: string) => void (agent = await host!.agent(reference)),
  publish: async (reference: string) => void (await host!.call("publish", { agent: reference })),
  act: (observations: Observation[], masks?: Mask[]) => agent.act(observations, masks),
  async actOnCopies(observation: Observation, count: number) {
    const actions = await agent.act(Array(count).fill(observation));
    return [actions.length, actions.at(-1)];
  },
  values: (observations: Observation[], actions: number[][]) => agent.values(observations, actions),
  splitAction: (action: number[]) => agent.splitAction(action),
  joinAction: (parts: Record<string, number[]>) => agent.joinAction(parts),
  joinMask: (parts: Record<string, Mask>) => agent.joinMask(parts),
  steps: async () => (await agent.stats()).steps,
  seed: () => agent.spec.seed,
  save: (score: number) => agent.save(score),
  stream: async (mode: agentd.Mode, lanes: number) => void (stream = await agent.stream(mode, lanes)),
  start: (observation: Observation, mask?: Mask) => stream.start(observation, { mask }),
  step: async (observation: Observation, reward: number, terminated?: boolean, truncated?: boolean, mask?: Mask) =>
    (await stream.step(observation, reward, { terminated, truncated, mask })) ?? [],
  exchange: (rows: agentd.Row[]) => stream.exchange(rows),
  async repeatStep(observation: Observation, count: number) {
    while (count--) await stream.step(observation, 0);
  },
  overlap: (observation: Observation) => Promise.all([stream.start(observation), stream.start(observation)]),
  close: () => stream.close(),
};

/** Makes what JSON lacks. */
function revive(_: string, value: any): unknown {
  if (value === "NaN") return NaN;
  if (value?.float32) return Float32Array.from(value.float32);
  if (value?.uint8) return Uint8Array.from(value.uint8);
  return value?.parts ?? value;
}

for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...given] = JSON.parse(line, revive) as [string, ...never[]];
  try {
    console.log(JSON.stringify({ result: (await commands[command](...given)) ?? null }));
  } catch (error) {
    if (!(error instanceof agentd.AgentError)) throw error;
    const steps = error instanceof agentd.EpisodeLost ? error.steps : undefined;
    console.log(JSON.stringify({ error: error.name, message: error.message, code: error.code, steps }));
  }
}
host?.close();
