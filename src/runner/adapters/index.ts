import * as z from 'zod';
import type { RunEvent, RunRequest } from '../../protocol/run.ts';
import type { Ping } from '../reachability.ts';
import { ClaudeBackend, runClaude } from './claude.ts';
import { CodexBackend, runCodex } from './codex.ts';
import { CommandBackend, runCommand } from './command.ts';
import { failureEvent } from './failure.ts';
import { OllamaBackend, runOllama } from './ollama.ts';
import { pingOllama } from './ollama-http.ts';

export { ListingFailure, listOllamaModels } from './ollama-http.ts';

/** One table under `[backends]` in runner.toml. */
export const Backend = z.discriminatedUnion('adapter', [OllamaBackend, CommandBackend, ClaudeBackend, CodexBackend], {
  error: 'set adapter to "ollama", "command", "claude" or "codex"',
});
export type Backend = z.output<typeof Backend>;

export interface Adapter {
  /** True if a run may do more than answer, and so must never start twice. */
  readonly sideEffects: boolean;
  /** Why the backend cannot be reached, if it is a server that can be asked at no cost. Never throws. */
  readonly ping?: Ping;
  /** Never throws. Ends with `finish` or `error`, once nothing that it started is still running. */
  run(request: RunRequest, signal: AbortSignal): AsyncIterable<RunEvent>;
}

function start(name: string, backend: Backend, { task }: RunRequest, signal: AbortSignal): AsyncIterable<RunEvent> {
  switch (backend.adapter) {
    case 'ollama':
      return runOllama(name, backend, task, signal);
    case 'command':
      return runCommand(backend, task, signal);
    case 'claude':
      return runClaude(backend, task, signal);
    case 'codex':
      return runCodex(backend, task, signal);
  }
}

export function createAdapter(name: string, backend: Backend): Adapter {
  return {
    sideEffects: backend.adapter !== 'ollama',
    ping: backend.adapter === 'ollama' ? (timeoutMs) => pingOllama(backend.url, timeoutMs) : undefined,
    async *run(request, signal) {
      try {
        yield* start(name, backend, request, signal);
      } catch (error) {
        yield failureEvent(error, signal);
      }
    },
  };
}
