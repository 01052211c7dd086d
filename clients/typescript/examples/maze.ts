/** Teaches a mouse the shortest way through a maze. Usage: node maze.js [NAME [SEED]] */

import { AgentError, connect, discrete, Mode, type Stream } from "agentd-client";

// prettier-ignore
const MAZE = [
  "#########",
  "#S..#...#",
  "#.#.#.#.#",
  "#.#...#.#",
  "#.#.###.#",
  "#...#G..#",
  "#########",
];
const CELLS = MAZE.join("");
/** Up, down, left and right. */
const MOVES = [-MAZE[0].length, MAZE[0].length, -1, 1];
const SHORTEST_WAY = 16;
const STEP_LIMIT = 100;
const EPISODES = 500;

/** Moves into a wall are masked, so the agent never tries them. */
const openMoves = (cell: number) => MOVES.map((move) => CELLS[cell + move] !== "#");

/** Plays one episode, and returns its length. */
async function play(stream: Stream): Promise<number> {
  let cell = CELLS.indexOf("S");
  let steps = 0;
  let action: number[] | undefined = await stream.start(cell, { mask: openMoves(cell) });
  while (action) {
    cell += MOVES[action[0]];
    steps += 1;
    const ending = { terminated: CELLS[cell] === "G", truncated: steps === STEP_LIMIT };
    action = await stream.step(cell, -1, { ...ending, mask: openMoves(cell) });
  }
  return steps;
}

async function train(name = "maze", seed = "0"): Promise<boolean> {
  using host = await connect();
  const agent = await host.create(name, {
    algorithm: "adaaq",
    observationSpace: discrete(CELLS.length),
    actionSpace: discrete(MOVES.length),
    // Nothing in the maze is random, so each update may replace its entry whole.
    settings: { rate_exponent: 0, exploration_steps: 0 },
    seed: Number(seed),
  });
  await using learning = await agent.stream(Mode.LEARN);
  await using greedy = await agent.stream();
  for (let episode = 1; episode <= EPISODES; episode++) {
    await play(learning);
    if (episode % 10) continue;
    const length = await play(greedy);
    console.log(`${(await agent.stats()).steps} steps: the greedy way takes ${length} moves`);
    if (length === SHORTEST_WAY) {
      console.log(`solved, and saved as ${name}@${await agent.save()}`);
      return true;
    }
  }
  console.error("not solved");
  return false;
}

try {
  process.exitCode = (await train(...process.argv.slice(2))) ? 0 : 1;
} catch (error) {
  console.error(error instanceof AgentError ? error.message : error);
  process.exitCode = 1;
}
