import { freeName } from '../names.ts';
import type { DraftTable } from './toml.ts';

export const SILENT_CUT =
  "Ollama's /v1 silently cuts a prompt that is longer than its context, which can be as few as 4,096 tokens";

const CONTEXT_OFFER = [
  "A prompt longer than Ollama's default context, which can be as few as 4,096 tokens, is refused. For more:",
  'options = { num_ctx = 32768 }',
];

export interface OllamaBackend {
  url: string;
  model: string;
  concurrency?: number;
  options?: Record<string, unknown>;
  keep_alive?: string | number;
}

/** The backends of a runner.toml. A runner offers them all to each of its providers, so no two share a name. */
export class OllamaBackends {
  readonly tables = new Map<string, DraftTable>();
  readonly #names = new Map<string, string>();

  /** The name for a target's `model`. */
  nameOf(backend: OllamaBackend): string {
    const identity = JSON.stringify(backend);
    const name = this.#names.get(identity) ?? freeName(backend.model, this.tables);
    this.#names.set(identity, name);
    this.tables.set(name, {
      fields: { adapter: 'ollama', ...backend, model: backend.model === name ? undefined : backend.model },
      comments: backend.options?.num_ctx ? [] : CONTEXT_OFFER,
    });
    return name;
  }
}
