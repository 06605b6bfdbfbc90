import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { echoRewriter } from '../../src/worker/backends/passthrough/echo.ts';
import { jsonValue } from '../support/json-spelling.ts';

test('however a stream is split, only its top-level model values change', async () => {
  const oneLine = jsonValue.map((text) => text.replace(/[\r\n]/g, ' '));
  const line = fc.oneof(
    fc
      .constantFrom(': ping\n', '\n', 'data: [DONE]\r\n', 'data: {"model": "cut\n', 'event: {"model":"x"}\n')
      .map((text) => () => text),
    oneLine.map((value) => (name) => `data: {"a":{"model":${value}}, "model" : "${name}" ,"b":1.0}\r\n`),
  );
  await fc.assert(
    fc.property(fc.array(line), fc.array(fc.integer({ min: 1, max: 80 }), { minLength: 1 }), (lines, sizes) => {
      const stream = (name) => Buffer.from(lines.map((spell) => spell(name)).join(''));
      const [input, rewriter, output] = [stream('served'), echoRewriter('asked', true), []];
      for (let at = 0, turn = 0; at < input.length; at += sizes[turn++ % sizes.length]) {
        output.push(...rewriter.push(input.subarray(at, at + sizes[turn % sizes.length])));
      }
      expect(Buffer.concat(output).toString()).toBe(stream('asked').toString());
      expect(rewriter.end()).toEqual([]);
    }),
    { seed: 5, numRuns: 200 },
  );
});
