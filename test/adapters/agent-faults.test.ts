import { expect, test } from 'vitest';
import { nodeRunning, runAdapter } from './run-adapter.ts';

/** Runs an adapter on a stand-in that prints these lines, for what the real agents cannot be made to do. */
const printing = (adapter, ...lines) => {
  const text = lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\n');
  const command = nodeRunning(`console.log(${JSON.stringify(text)})`);
  return runAdapter({ adapter, command, ...(adapter === 'codex' && { allow_host_access: true }) }, 'hi');
};

const init = (claude_code_version) => ({ type: 'system', subtype: 'init', claude_code_version });
const result = { type: 'result', subtype: 'success', is_error: false, result: 'Hello' };

test('gives no output of a Claude Code too old to leave @file alone', async () => {
  expect(await printing('claude', init('2.1.99'), result)).toMatchObject({
    text: '',
    error: { message: expect.stringContaining('2.1.248') },
  });
});

test('takes the text from the result when none was streamed, past lines that it does not know', async () => {
  const run = await printing('claude', 'a warning', { type: 'new_kind' }, init('2.10.0'), result);
  expect(run).toMatchObject({ text: 'Hello', finish: { reason: 'stop' } });
});

test.each(['claude', 'codex'])('invents no finish when %s exits without a result', async (adapter) => {
  const { error, finish } = await printing(adapter, { type: 'turn.started' });
  expect([error.code, finish]).toEqual(['run_failed', undefined]);
});
