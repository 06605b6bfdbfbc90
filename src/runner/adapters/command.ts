import * as z from 'zod';
import type { GenerateTask, RunEvent, RunRequest } from '../../protocol/run.ts';
import { table } from '../../protocol/validate.ts';
import { CommandLine, programSettings, runConfined } from './confined.ts';
import { unsupported } from './failure.ts';
import { limitText } from './limit-text.ts';
import { promptText, textTask } from './prompt.ts';

export const CommandBackend = table({
  adapter: z.literal('command'),
  command: CommandLine.describe('The program and its arguments. It reads the prompt on stdin and replies on stdout.'),
  ...programSettings,
});
type CommandBackend = z.output<typeof CommandBackend>;

async function* answer(backend: CommandBackend, task: GenerateTask, signal: AbortSignal): AsyncGenerator<RunEvent> {
  if (task.format) throw unsupported('format', 'a command cannot be held to a format');
  if (task.messages.some(({ images }) => images?.length)) throw unsupported('messages', 'a command cannot see images');
  for await (const delta of runConfined(backend, { stdin: promptText(task.messages) }, signal)) {
    yield { type: 'text', delta };
  }
  yield { type: 'finish', reason: 'stop' };
}

export function runCommand(
  backend: CommandBackend,
  asked: RunRequest['task'],
  signal: AbortSignal,
): AsyncIterable<RunEvent> {
  const task = textTask(asked);
  return limitText(answer(backend, task, signal), task.sampling);
}
