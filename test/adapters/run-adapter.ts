import { RUN_VERSION } from '../../src/protocol/run.ts';
import { Backend, createAdapter } from '../../src/runner/adapters/index.ts';

/** Runs one task on a backend and folds its events. `task` is a prompt, or a task's fields. */
export async function runAdapter(backend, task, { signal = new AbortController().signal, onEvent } = {}) {
  const fields = typeof task === 'string' ? { messages: [{ role: 'user', text: task }] } : task;
  const request = {
    version: RUN_VERSION,
    run_id: 'run_1',
    model: 'm',
    context: {},
    task: { kind: 'generate', messages: [{ role: 'user', text: 'hi' }], ...fields },
  };
  const run = { text: '', reasoning: '' };
  for await (const event of createAdapter('m', Backend.parse(backend)).run(request, signal)) {
    if (event.delta !== undefined) run[event.type] += event.delta;
    else run[event.type] = event;
    onEvent?.(run);
  }
  return run;
}

/** A command that runs `source` in Node. */
export const nodeRunning = (source) => [process.execPath, '-e', source, '--'];
