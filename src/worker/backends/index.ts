import type { Envelope } from '../apis/envelope/envelope.ts';
import type { Target } from '../catalog/route.ts';
import type { GatewayError } from '../errors.ts';
import type { Exchange } from '../pipeline/exchange.ts';
import type { Backend, ReplyEnd } from './backend.ts';
import { PassthroughBackend } from './passthrough/backend.ts';

/** One request's backends. A provider's type picks which of them serves it. */
export class Backends {
  readonly #exchange: Exchange;
  readonly #envelope: Envelope | null;
  readonly #passthrough: Backend;
  #runner: Backend | undefined;

  constructor(exchange: Exchange, envelope: Envelope | null) {
    this.#exchange = exchange;
    this.#envelope = envelope;
    this.#passthrough = new PassthroughBackend(exchange, envelope);
  }

  /** The codecs and their schemas load on first use, which keeps them out of every isolate's start-up. */
  async for({ provider }: Target): Promise<Backend> {
    if (provider.type === 'openai') return this.#passthrough;
    const { RunnerBackend } = await import('./runner/backend.ts');
    this.#runner ??= new RunnerBackend(this.#exchange, this.#envelope as Envelope);
    return this.#runner;
  }

  failEarlyReply(error: GatewayError): ReplyEnd | undefined {
    return this.#runner?.failEarlyReply?.(error);
  }
}
