import { execa } from 'execa';
import * as z from 'zod';
import type { RunEvent, RunRequest } from '../../protocol/run.ts';
import { table } from '../../protocol/validate.ts';
import { unsupported } from './failure.ts';

export const CommandBackend = table({
  adapter: z.literal('command'),
  command: z.tuple([z.string()], z.string()),
  concurrency: z.int().positive().default(1),
});

export async function* runCommand(
  backend: z.output<typeof CommandBackend>,
  task: RunRequest['task'],
  signal: AbortSignal,
): AsyncIterable<RunEvent> {
  if (task.kind !== 'generate') throw unsupported('model', 'A command makes no embeddings.');
  const [file, ...args] = backend.command;
  const child = execa(file, args, {
    input: task.messages.map(({ text }) => text).join('\n'),
    cancelSignal: signal,
    extendEnv: false,
    env: { PATH: process.env.PATH },
  });
  for await (const delta of child.iterable({ preserveNewlines: true })) yield { type: 'text', delta };
  yield { type: 'finish', reason: 'stop' };
}
