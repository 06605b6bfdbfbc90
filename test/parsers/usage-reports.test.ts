import * as fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { chatDialect } from '../../src/worker/apis/chat/read.ts';
import { ReplyNotes } from '../../src/worker/observe/notes.ts';
import { Redactor } from '../../src/worker/observe/redactor.ts';

vi.mock('../../src/worker/ledger/notices.ts', () => ({ traceKey: () => 'key' }));

/** The events for one token of one choice, as each kind of engine sends them. */
const ENGINES = {
  running: (choice, usage) => [{ choices: [choice], usage }],
  timings: (choice, usage) => [{ choices: [choice], timings: choice.finish_reason && timingsOf(usage) }],
  apart: (choice, usage) => [
    { choices: [choice] },
    ...(choice.finish_reason ? [{ choices: [], usage, timings: timingsOf(usage) }] : []),
  ],
};
const timingsOf = ({ prompt_tokens, completion_tokens }) => ({
  prompt_n: prompt_tokens,
  predicted_n: completion_tokens,
});
const sum = (numbers) => numbers.reduce((all, one) => all + one, 0);

test('however choices interleave and wherever the stream is cut, a reported count is the true one', async () => {
  const small = fc.integer({ min: 1, max: 4 });
  const property = fc.property(
    fc.constantFrom(...Object.values(ENGINES)),
    fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 1, maxLength: 4 }),
    small,
    fc.array(fc.nat(1000), { minLength: 130, maxLength: 130 }),
    fc.option(fc.nat(30)),
    (engine, inputs, n, random, cut) => {
      let drawn = 0;
      const next = (below) => random[drawn++ % random.length] % below;
      const choices = Array.from({ length: inputs.length * n }, (_, index) => ({
        index,
        made: 0,
        length: 1 + next(4),
      }));
      const events = [];
      for (const open = [...choices]; open.length > 0; ) {
        const choice = open[next(open.length)];
        const isLast = ++choice.made === choice.length;
        if (isLast) open.splice(open.indexOf(choice), 1);
        const usage = { prompt_tokens: inputs[Math.floor(choice.index / n)], completion_tokens: choice.made };
        events.push(...engine({ index: choice.index, text: 'word', finish_reason: isLast ? 'stop' : null }, usage));
      }

      const notes = new ReplyNotes({ spends: 'input_and_output' }, new Redactor(false));
      notes.fanOut = { promptSizes: inputs.length > 1 ? inputs : [], choicesPerPrompt: n };
      events.slice(0, cut ?? undefined).forEach(chatDialect(notes));
      const { input_tokens, output_tokens } = notes.currentUsage();
      const truths = [
        [input_tokens, sum(inputs)],
        [output_tokens, sum(choices.map(({ length }) => length))],
      ];
      for (const [count, value] of truths) {
        if (cut === null || count.source === 'provider_reported') {
          expect(count).toEqual({ value, source: 'provider_reported' });
        }
      }
    },
  );
  await fc.assert(property, { seed: 12, numRuns: 2000 });
});
