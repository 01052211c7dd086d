/** Gymnasium's spaces, as the wire describes them. */

import { Space } from "./generated/agentd/v1/agentd.js";

/** A bound is one number for all elements, or one each. Left out, it is infinite. */
export function box(
  shape: number[],
  { low, high, dtype }: { low?: number | number[]; high?: number | number[]; dtype?: string } = {},
): Space {
  const bound = (values?: number | number[]) => (values === undefined ? undefined : { values: [values].flat() });
  return Space.create({ box: { shape, dtype, low: bound(low), high: bound(high) } });
}

/** The integers from `start` to `start + n - 1`. */
export function discrete(n: number, start = 0): Space {
  return Space.create({ discrete: { n, start } });
}

export function multiDiscrete(counts: number[]): Space {
  return Space.create({ multiDiscrete: { counts } });
}

export function multiBinary(shape: number[]): Space {
  return { multiBinary: { shape } };
}

export function dict(spaces: Record<string, Space>): Space {
  return { dict: { keys: Object.keys(spaces), spaces: Object.values(spaces) } };
}

export function tuple(spaces: Space[]): Space {
  return { tuple: { spaces } };
}
