import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import {
  BackendName,
  type BackendOffer,
  MAX_BACKENDS,
  MAX_CAUSE_CHARS,
  type ProbeRequest,
} from '../protocol/runner-frames.ts';
import { type Adapter, Backend, createAdapter, ListingFailure, listOllamaModels } from './adapters/index.ts';
import { BackendHealth } from './backend-health.ts';
import type { Log } from './log.ts';
import { Slots } from './slots.ts';

const OLLAMA_POLL_MS = 3000;

export interface Served {
  readonly offer: BackendOffer;
  readonly adapter: Adapter;
  readonly slots: Slots;
  readonly health: BackendHealth;
  /** Ends its health checks. */
  withdraw(): void;
}

/** What this runner serves: the backends of runner.toml, and the models of the Ollama that it follows. */
export class Backends {
  /** Why the models of that Ollama are not offered. */
  missing: string | undefined;

  readonly #configured: Map<string, Served>;
  readonly #log: Log;
  readonly #onChange: () => void;
  readonly #signal: AbortSignal;
  #discovered = new Map<string, Served>();
  #ollamaNews = '';
  #announced: Promise<void> | undefined;

  /** `onChange` is called when there is a new offer to make, until `signal` aborts. */
  constructor(configured: Record<string, Backend>, log: Log, onChange: () => void, signal: AbortSignal) {
    this.#log = log;
    this.#onChange = onChange;
    this.#signal = signal;
    this.#configured = new Map(Object.entries(configured).map(([name, backend]) => [name, this.#serve(name, backend)]));
  }

  get(name: string): Served | undefined {
    return this.#configured.get(name) ?? this.#discovered.get(name);
  }

  offers(): BackendOffer[] {
    return this.#all().map(({ offer, health }) => ({ ...offer, fault: health.fault }));
  }

  /** Resolves once any change that it found has been offered. */
  async probe(request: ProbeRequest): Promise<void> {
    await Promise.all(this.#all().map(({ health }) => health.probe(request)));
    await this.#announced;
  }

  cancelTests(): void {
    for (const { health } of this.#all()) health.cancelTest();
  }

  /** Resolves after a first look at Ollama's models, and goes on looking. */
  async followOllama(url: string): Promise<void> {
    await this.#discover(url);
    void (async () => {
      while (await sleep(OLLAMA_POLL_MS, true, { signal: this.#signal }).catch(() => false)) {
        if (await this.#discover(url)) this.#announce();
      }
    })();
  }

  #all(): Served[] {
    return [...this.#configured.values(), ...this.#discovered.values()].slice(0, MAX_BACKENDS);
  }

  #serve(name: string, backend: Backend, alias?: string): Served {
    const adapter = createAdapter(name, backend);
    const { concurrency } = backend;
    const slots = new Slots(concurrency);
    const withdrawn = new AbortController();
    const onChange = (): void => {
      this.#log(health.fault ? `${name} is down: ${health.fault.cause}` : `${name} is up again`);
      this.#announce();
    };
    const health = new BackendHealth(adapter, slots, onChange, AbortSignal.any([this.#signal, withdrawn.signal]));
    const offer = { name, alias, adapter: backend.adapter, slots: concurrency, side_effects: adapter.sideEffects };
    return { offer, adapter, slots, health, withdraw: () => withdrawn.abort() };
  }

  /** All the models of one Ollama change together, and make one offer. */
  #announce(): void {
    this.#announced ??= nextTurn().then(() => {
      this.#announced = undefined;
      this.#onChange();
    });
  }

  /** True if there is news. While Ollama is down nothing of its is offered, so other runners get the work. */
  async #discover(url: string): Promise<boolean> {
    let models: string[] = [];
    let news: string;
    try {
      models = (await listOllamaModels(url)).filter((model) => BackendName.safeParse(model).success).sort();
      this.missing = undefined;
      news = `Ollama has ${models.join(', ') || 'no models yet; add one with `ollama pull`'}`;
    } catch (error) {
      if (error instanceof ListingFailure && error.fault.frozen && this.#discovered.size > 0) {
        // Runs may be hanging on it, and the gateway moves them only while it sees the backend as frozen.
        await Promise.all(Array.from(this.#discovered.values(), ({ health }) => health.ping()));
        return false;
      }
      this.missing = (error as Error).message.slice(0, MAX_CAUSE_CHARS);
      news = `still waiting for Ollama's models: ${this.missing}`;
    }
    if (news === this.#ollamaNews) return false;
    this.#ollamaNews = news;
    this.#log(news);

    const backend = Backend.parse({ adapter: 'ollama', url });
    const discovered = new Map<string, Served>();
    for (const model of models) {
      const spellings = new Set([model.replace(/:latest$/, ''), model]);
      const [name, alias] = [...spellings].filter((spelling) => !this.#configured.has(spelling));
      if (name) discovered.set(name, this.#discovered.get(name) ?? this.#serve(name, backend, alias));
    }
    for (const [name, served] of this.#discovered) if (!discovered.has(name)) served.withdraw();
    this.#discovered = discovered;
    return true;
  }
}
