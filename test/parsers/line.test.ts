import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Line, MAX_WAITING } from '../../src/worker/capacity/line.ts';

function lineOf(limit) {
  const line = Object.assign(new Line(1000), { limit });
  const answers = [];
  const join = (key, id, untilMs = 500) =>
    line.join(key, { id, untilMs, answer: (turn) => answers.push([id, turn]) }, 0);
  return { line, answers, join };
}

test('keys take turns', () => {
  const { line, answers, join } = lineOf(1);
  for (const id of ['a1', 'a2', 'a3', 'a4', 'b1', 'b2']) join(id[0], id);
  for (let served = 0; served < 5; served++) line.leave(answers[served][0], 0);
  expect(answers.map(([id]) => id)).toEqual(['a1', 'a2', 'b1', 'a3', 'b2', 'a4']);
});

test('a full line sheds from the key that has most in it', () => {
  const { answers, join } = lineOf(1);
  for (let i = 0; i <= MAX_WAITING; i++) join('greedy', `g${i}`);
  join('modest', 'm');
  expect(answers.slice(1)).toEqual([[`g${MAX_WAITING}`, 'full']]);
});

test('the slot of a Worker that died goes to the next in line', () => {
  const { line, answers, join } = lineOf(1);
  join('a', 'dead');
  join('a', 'next', 5000);
  line.expire(1000);
  expect(answers.at(-1)).toEqual(['next', 'granted']);
});

test('whatever happens, the limit holds and everyone is answered once', async () => {
  await fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 3 }),
      fc.array(fc.tuple(fc.nat(4), fc.nat(30)), { size: 'medium' }),
      (limit, steps) => {
        const { line, answers, join } = lineOf(limit);
        const left = new Set();
        let joined = 0;
        for (const [action, n] of steps) {
          if (action < 3) join(`key${action}`, `id${joined++}`, n % 5 ? 500 : 0);
          else if (n < joined) {
            left.add(`id${n}`);
            line.leave(`id${n}`, 0);
          }
          expect(answers.filter(([id, turn]) => turn === 'granted' && !left.has(id)).length).toBeLessThanOrEqual(limit);
        }
        line.expire(10_000);
        expect([line.isIdle, answers.length, new Set(answers.map(([id]) => id)).size]).toEqual([true, joined, joined]);
      },
    ),
    { seed: 6, numRuns: 300 },
  );
});
