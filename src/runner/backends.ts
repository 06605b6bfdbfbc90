import { setTimeout as sleep } from 'node:timers/promises';
import { BackendName, type BackendOffer, MAX_BACKENDS } from '../protocol/runner-frames.ts';
import { type Adapter, Backend, createAdapter, listOllamaModels } from './adapters/index.ts';
import type { Log } from './log.ts';
import { Slots } from './slots.ts';

const OLLAMA_POLL_MS = 3000;

export interface Served {
  readonly offer: BackendOffer;
  readonly adapter: Adapter;
  readonly slots: Slots;
}

function serve(name: string, backend: Backend, alias?: string): Served {
  const adapter = createAdapter(name, backend);
  const { concurrency } = backend;
  return {
    offer: { name, alias, adapter: backend.adapter, slots: concurrency, side_effects: adapter.sideEffects },
    adapter,
    slots: new Slots(concurrency),
  };
}

/** What this runner serves: the backends of runner.toml, and the models of the Ollama that it follows. */
export class Backends {
  readonly #configured: Map<string, Served>;
  readonly #log: Log;
  #discovered = new Map<string, Served>();
  #ollamaNews = '';

  constructor(configured: Record<string, Backend>, log: Log) {
    this.#configured = new Map(Object.entries(configured).map(([name, backend]) => [name, serve(name, backend)]));
    this.#log = log;
  }

  get(name: string): Served | undefined {
    return this.#configured.get(name) ?? this.#discovered.get(name);
  }

  offers(): BackendOffer[] {
    return [...this.#configured.values(), ...this.#discovered.values()]
      .slice(0, MAX_BACKENDS)
      .map(({ offer }) => offer);
  }

  /** Resolves after a first look at Ollama's models, and goes on looking until `signal` aborts. */
  async followOllama(url: string, onChange: () => void, signal: AbortSignal): Promise<void> {
    await this.#discover(url);
    void (async () => {
      while (await sleep(OLLAMA_POLL_MS, true, { signal }).catch(() => false)) {
        if (await this.#discover(url)) onChange();
      }
    })();
  }

  /** True if there is news. While Ollama is down nothing of its is offered, so other runners get the work. */
  async #discover(url: string): Promise<boolean> {
    let models: string[] = [];
    let news: string;
    try {
      models = (await listOllamaModels(url)).filter((model) => BackendName.safeParse(model).success).sort();
      news = `Ollama has ${models.join(', ') || 'no models yet; add one with `ollama pull`'}`;
    } catch (error) {
      news = `still waiting for Ollama's models: ${(error as Error).message}`;
    }
    if (news === this.#ollamaNews) return false;
    this.#ollamaNews = news;
    this.#log(news);

    const backend = Backend.parse({ adapter: 'ollama', url });
    const discovered = new Map<string, Served>();
    for (const model of models) {
      const spellings = new Set([model.replace(/:latest$/, ''), model]);
      const [name, alias] = [...spellings].filter((spelling) => !this.#configured.has(spelling));
      if (name) discovered.set(name, this.#discovered.get(name) ?? serve(name, backend, alias));
    }
    this.#discovered = discovered;
    return true;
  }
}
