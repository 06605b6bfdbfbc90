import * as z from 'zod';
import type { RunEvent, RunRequest } from '../../protocol/run.ts';
import { table } from '../../protocol/validate.ts';
import { RunFailure } from './failure.ts';

export const OllamaBackend = table({
  adapter: z.literal('ollama'),
  url: z.string().default('http://127.0.0.1:11434'),
  concurrency: z.int().positive().default(1),
});

export async function listOllamaModels(url: string): Promise<string[]> {
  const tags = await (await fetch(new URL('/api/tags', url))).json();
  return z
    .object({ models: z.array(z.object({ name: z.string() })) })
    .parse(tags)
    .models.map(({ name }) => name);
}

export function runOllama(
  _name: string,
  _backend: z.output<typeof OllamaBackend>,
  _task: RunRequest['task'],
  _signal: AbortSignal,
): AsyncIterable<RunEvent> {
  throw new RunFailure('run_failed', 'The ollama adapter is not written yet.');
}
