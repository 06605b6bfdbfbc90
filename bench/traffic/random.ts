import { createHash } from 'node:crypto';

export interface Random {
  /** From 0 up to, but not including, `limit`. */
  below(limit: number): number;
  pick<Item>(items: readonly Item[]): Item;
  /** One of the keys, in proportion to its value. */
  weighted<Key extends string>(weights: Record<Key, number>): Key;
}

export function seededBytes(seed: string, length: number): Buffer {
  return createHash('shake128', { outputLength: length }).update(seed).digest();
}

/** The same seed gives the same choices. */
export function seeded(seed: string): Random {
  let state = seededBytes(seed, 4).readUInt32LE();
  const below = (limit: number): number => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = <Item>(items: readonly Item[]): Item => items[below(items.length)] as Item;
  return {
    below,
    pick,
    weighted<Key extends string>(weights: Record<Key, number>): Key {
      const keys = Object.keys(weights) as Key[];
      let left = below(keys.reduce((sum, key) => sum + weights[key], 0));
      for (const key of keys) {
        left -= weights[key];
        if (left < 0) return key;
      }
      throw new Error('no weight is above zero');
    },
  };
}
