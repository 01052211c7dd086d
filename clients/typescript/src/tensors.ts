/** Rows of numbers to and from the wire's tensors. The daemon checks their values. */

import { InvalidInput, LimitExceeded } from "./errors.js";
import type { AgentSpec, Tensor } from "./generated/agentd/v1/agentd.js";
import { actionShape, flat, partsOf, pick, product, within } from "./layout.js";
import type { Action, Mask, Numbers, Part } from "./layout.js";

/** A Dict or Tuple observation gives its parts by their paths, such as "arm/joints" or "0". */
export type Observation = Numbers | Record<string, Numbers>;

export const BATCH_BYTES = 64 * 2 ** 20;

// Typed arrays are in the machine's byte order, and so need a little-endian one.
const SENT = {
  float64: Float64Array,
  float32: Float32Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
};
const RECEIVED: Record<string, (new (buffer: ArrayBuffer) => ArrayLike<number | bigint>) | undefined> = {
  ...SENT,
  bool: Uint8Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
};
const SENT_DTYPES = Object.keys(SENT) as (keyof typeof SENT)[];

/** Encodes the rows of one agent's spaces. */
export class Encoder {
  readonly #parts: Part[];
  readonly #actionShape: number[];

  constructor(spec: AgentSpec) {
    this.#parts = partsOf(spec.observationSpace!);
    this.#actionShape = actionShape(partsOf(spec.actionSpace!));
  }

  observations(rows: readonly Observation[]): Tensor[] {
    const tensors = this.#parts.map((part) => {
      if (!part.path) return stack("observation", part.shape, rows);
      const column = rows.map((row) => pick("observation", this.#parts, row, part));
      return { ...stack(within("observation", part), part.shape, column), name: part.path };
    });
    // gRPC would refuse it too, but by ending the stream.
    if (tensors.reduce((bytes, tensor) => bytes + tensor.data.length, 0) > BATCH_BYTES) {
      throw new LimitExceeded("a batch may take at most 64 MiB; send smaller ones");
    }
    return tensors;
  }

  actions(rows: readonly Numbers[]): Tensor {
    return stack("action", this.#actionShape, rows);
  }

  /** A row without a mask allows every action. */
  masks(rows: readonly (Mask | undefined)[]): Tensor | undefined {
    const choices = rows.find((mask) => mask)?.length;
    if (choices === undefined) return undefined;
    const flags = rows.map((mask) => (mask ? Float32Array.from(mask, Number) : new Float32Array(choices).fill(1)));
    return stack("action mask", [choices], flags);
  }
}

export function decodeElements(tensor: Tensor): number[] {
  const Elements = RECEIVED[tensor.dtype];
  if (!Elements) throw new InvalidInput(`this client cannot read ${tensor.dtype} actions`);
  // A copy, since the bytes lie unaligned in their message.
  return Array.from(new Elements(new Uint8Array(tensor.data).buffer), Number);
}

export function decodeRows(tensor: Tensor): Action[] {
  const [elements, rows] = [decodeElements(tensor), tensor.shape[0]];
  const size = elements.length / rows;
  return Array.from({ length: rows }, (_, row) => elements.slice(row * size, (row + 1) * size));
}

function stack(field: string, shape: number[], rows: readonly unknown[]): Tensor {
  const size = product(shape);
  const dtype = SENT_DTYPES.find((name) => rows.every((row) => row instanceof SENT[name])) ?? "float64";
  const bytes = Buffer.allocUnsafe(rows.length * size * SENT[dtype].BYTES_PER_ELEMENT);
  const elements = new SENT[dtype](bytes.buffer as ArrayBuffer, bytes.byteOffset, rows.length * size);
  rows.forEach((row, index) => elements.set(flat(field, row, size), index * size));
  return { dtype, shape: [rows.length, ...shape], data: bytes, values: [], name: "" };
}
