import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { noLlama, noOllama, startOllama } from '../support/engines.ts';
import { send, until } from '../support/http.ts';
import { liveProcesses } from '../support/process-group.ts';

const groupOf = (leader) => liveProcesses().filter(({ group }) => group === leader);

test.skipIf(noOllama)('an engine is paused and stopped with its children, and starts again on its port', async () => {
  const generate = ({ url }) => send(`${url}/api/generate`, { body: { model: 'tiny', prompt: 'hi', stream: false } });
  const first = await startOllama();
  onTestFinished(() => first.stop());
  // Ollama loads a model in a child.
  await generate(first);
  first.signal('SIGSTOP');
  await expect.poll(() => groupOf(first.pid).map(({ state }) => state[0])).toEqual(['T', 'T']);
  await first.stop();
  expect(groupOf(first.pid)).toEqual([]);

  const second = await startOllama({ port: first.port });
  onTestFinished(() => second.stop());
  expect((await generate(first)).status).toBe(200);
  second.signal('SIGKILL');
  await expect.poll(() => groupOf(second.pid)).toEqual([]);
});

test.skipIf(noLlama)('an engine does not outlive a test run that is killed', async () => {
  const source = `const { startLlama } = await import(${JSON.stringify(import.meta.resolve('../support/engines.ts'))});
    const llama = await startLlama();
    llama.signal('SIGSTOP');
    process.stdout.write(String(llama.pid), () => process.kill(process.pid, 'SIGKILL'));`;
  const { stdout, stderr } = await execa(process.execPath, ['--input-type=module', '-e', source], { reject: false });
  expect(stdout, stderr).toMatch(/^\d+$/);
  await until('the engine to end', () => !groupOf(Number(stdout)).length);
});
