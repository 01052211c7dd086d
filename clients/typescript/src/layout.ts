/** The parts of a space, and actions and masks to and from their parts. */

import { InvalidInput } from "./errors.js";
import type { Space } from "./generated/agentd/v1/agentd.js";

/** One number, or an array in row-major order. A typed array travels in its own element type. */
export type Numbers = number | ArrayLike<number>;
/** An action's elements in row-major order. A Discrete action has one, and a Dict or Tuple has each part's in turn. */
export type Action = number[];
/** True or 1 for each legal action. */
export type Mask = ArrayLike<boolean | number>;

export interface Part {
  path: string;
  shape: number[];
  size: number;
  /** How many values each element can take. Empty for a Box. */
  counts: number[];
}

// Past these, a mask has each dimension's flags in turn, and not a flag for each combination.
const DIMENSIONS = 32;
const COMBINATIONS = 65_536;

export const product = (sides: number[]) => sides.reduce((total, side) => total * side, 1);
const sum = (terms: number[]) => terms.reduce((total, term) => total + term, 0);
const pathsOf = (parts: Part[]) => parts.map(({ path }) => path || "''").join(", ");
export const within = (field: string, { path }: Part) => (path ? `${field}['${path}']` : field);

/** In the space's own order. */
export function partsOf(space: Space, path = ""): Part[] {
  const children = (space.dict ?? space.tuple)?.spaces;
  if (children) {
    return children.flatMap((child, at) => partsOf(child, `${path && `${path}/`}${space.dict?.keys[at] ?? at}`));
  }
  const shape = (space.box ?? space.multiDiscrete ?? space.multiBinary)?.shape ?? [];
  const size = product(shape);
  const counts = space.multiDiscrete?.counts ?? (space.box ? [] : Array<number>(size).fill(space.discrete?.n ?? 2));
  return [{ path, shape, size, counts }];
}

/** A Dict or Tuple action is one flat row. */
export function actionShape(parts: Part[]): number[] {
  return parts[0].path ? [sum(parts.map(({ size }) => size))] : parts[0].shape;
}

/** One part of a value that must have them all. */
export function pick(field: string, parts: Part[], value: unknown, { path }: Part): unknown {
  const given = Object(value);
  if (path in given && Object.keys(given).length === parts.length) return given[path];
  throw new InvalidInput(`${field} must have the parts ${pathsOf(parts)}`);
}

/** A typed array would silently take null as 0, and "1" as 1. */
export function flat(field: string, row: unknown, size: number): ArrayLike<number> {
  const isNumber = (element: unknown) => typeof element === "number" || typeof element === "boolean";
  const numbers = (isNumber(row) ? [row] : row) as ArrayLike<number>;
  if (!(Array.isArray(numbers) ? numbers.every(isNumber) : ArrayBuffer.isView(numbers) && isNumber(numbers[0] ?? 0))) {
    throw new InvalidInput(`${field} must be a number or a flat array of numbers`);
  }
  if (numbers.length !== size) throw new InvalidInput(`${field} has ${numbers.length} numbers; expected ${size}`);
  return numbers;
}

export function splitAction(parts: Part[], action: Numbers): Record<string, number[]> {
  const rest = Array.from(flat("action", action, product(actionShape(parts))), Number);
  return Object.fromEntries(parts.map(({ path, size }) => [path, rest.splice(0, size)]));
}

export function joinAction(parts: Part[], given: Record<string, Numbers>): Action {
  return parts.flatMap((part) =>
    Array.from(flat(within("action", part), pick("action", parts, given, part), part.size), Number),
  );
}

export function joinMask(parts: Part[], given: Record<string, Mask | undefined>): number[] {
  const discrete = parts.filter(({ counts }) => counts.length);
  if (!discrete.length) throw new InvalidInput("an action mask needs discrete actions");
  const masks = new Map(Object.entries(given));
  if (![...masks.keys()].every((key) => discrete.some(({ path }) => path === key))) {
    throw new InvalidInput(`action mask may have only the parts ${pathsOf(discrete)}`);
  }
  const dimensions = discrete.flatMap((part) => {
    const size = sum(part.counts);
    const flags = flat(within("action mask", part), masks.get(part.path) ?? Array(size).fill(1), size);
    const rest = Array.from(flags, Number);
    return part.counts.map((count) => rest.splice(0, count));
  });
  const combinations = product(dimensions.map(({ length }) => length));
  if (dimensions.length > DIMENSIONS || combinations > COMBINATIONS) return dimensions.flat();
  return dimensions.reduce((mask, flags) => mask.flatMap((before) => flags.map((flag) => before * flag)));
}
