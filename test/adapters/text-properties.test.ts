import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { lines } from '../../src/runner/adapters/json-lines.ts';
import { limitText } from '../../src/runner/adapters/limit-text.ts';

const RUNS = { seed: 3, numRuns: 1000 };
const textOf = (units, minLength = 0) => fc.string({ unit: fc.constantFrom(...units), minLength, maxLength: 4 });

test('lines are the same wherever the chunks are cut', () =>
  fc.assert(
    fc.asyncProperty(fc.array(textOf('a\n\r\u2028')), async (chunks) => {
      const expected = chunks
        .join('')
        .split('\n')
        .filter((line) => line.trim());
      expect(await Array.fromAsync(lines(chunks))).toEqual(expected);
    }),
    RUNS,
  ));

test('text ends at the first stop or the limit, wherever the chunks are cut', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(textOf('ab😀')),
      fc.array(textOf('ab', 1), { maxLength: 3 }),
      fc.integer({ min: 1, max: 6 }),
      async (chunks, stop, max_tokens) => {
        const events = [...chunks.map((delta) => ({ type: 'text', delta })), { type: 'finish', reason: 'stop' }];
        const limited = await Array.fromAsync(limitText(events, { stop, max_tokens }));
        const [untilStop = ''] = stop.length ? chunks.join('').split(new RegExp(stop.join('|'))) : [chunks.join('')];
        const expected = untilStop.slice(0, max_tokens * 4).replace(/[\ud800-\udbff]$/, '');
        expect(limited.map(({ delta = '' }) => delta).join('')).toBe(expected);
        expect(limited.at(-1).reason).toBe(expected === untilStop ? 'stop' : 'length');
      },
    ),
    RUNS,
  ));
