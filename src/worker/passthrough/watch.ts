import type { OpenAiProvider } from '../../protocol/catalog.ts';
import type { Outcome } from '../../protocol/record.ts';
import type { Target } from '../catalog/route.ts';
import { asGatewayError, callerLeft, GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import {
  dialectFor,
  errorReader,
  eventStreamReader,
  IGNORING_READER,
  jsonReader,
  type ReplyReader,
} from '../observe/reply.ts';

/** What the runtime logs when a caller's connection is broken on purpose. */
export const CUT = "The provider's reply was cut.";

export type BodyKind = 'events' | 'json' | 'other';

/** Follows one reply on its way to the caller, and settles the exchange when it is over. */
export class ReplyWatch {
  readonly #exchange: Exchange;
  readonly #target: Target<OpenAiProvider>;
  #reader: ReplyReader;
  readonly #isError: boolean;
  readonly #remembers: boolean;
  #needsFinish: boolean;
  #remembered: Promise<unknown> | undefined;

  constructor(
    exchange: Exchange,
    target: Target<OpenAiProvider>,
    status: number,
    kind: BodyKind,
    remember: ((ids: string[]) => Promise<void>) | undefined,
  ) {
    const { endpoint, notes } = exchange;
    this.#exchange = exchange;
    this.#target = target;
    this.#isError = status >= 300;
    this.#remembers = remember !== undefined;
    this.#needsFinish = kind === 'events' && endpoint.spends === 'input_and_output';
    const onIds = (ids: string[]): void => {
      this.#remembered = Promise.all([this.#remembered, remember?.(ids)]);
    };
    const dialect = dialectFor(endpoint, notes, remember && onIds);
    if (this.#isError) this.#reader = errorReader(notes);
    else if (endpoint.spends === 'nothing' || kind === 'other') this.#reader = IGNORING_READER;
    else this.#reader = kind === 'events' ? eventStreamReader(notes, dialect) : jsonReader(endpoint, notes, dialect);
    this.#expectMore();
  }

  readonly #silence = (): GatewayError => {
    const { providerName, provider } = this.#target;
    return new GatewayError(
      'provider_timeout',
      `The reply from "${providerName}" stalled for ${provider.idle_timeout_s} s.`,
    );
  };

  #expectMore(): void {
    this.#exchange.setDeadline(this.#target.provider.idle_timeout_s, this.#silence);
  }

  readonly see = (bytes: Uint8Array): void => {
    this.#expectMore();
    this.#exchange.capture?.reply(bytes);
    this.#reader.push(bytes);
  };

  /** The rest of the reply will go by unseen, so neither its silence nor its finish can be told. */
  lostSight(): void {
    this.#exchange.clearDeadline();
    this.#exchange.notes.parseError('reply_too_large_to_read', '');
    this.#needsFinish = false;
    this.#reader = IGNORING_READER;
  }

  #outcomeAtEnd(): Outcome {
    const { notes, record } = this.#exchange;
    this.#reader.end();
    if (this.#isError) notes.fail('provider_error', `The provider answered ${record.status}.`);
    if (notes.failed) return 'provider_error';
    // SGLang reports a request that it dropped as a finish.
    const isCut = (this.#needsFinish && !notes.ended) || notes.cutShort || notes.finishReason === 'abort';
    return isCut ? 'truncated' : 'ok';
  }

  /** The provider ended its reply, and the caller has all of it. Await this before closing the caller's side. */
  ended(): Promise<unknown> | undefined {
    // The ids in a stored response are needed at once; anything else can be read after the reply has gone.
    return this.#settle(this.#remembers ? this.#outcomeAtEnd() : () => this.#outcomeAtEnd());
  }

  /** One of the two connections broke, or the exchange was aborted. */
  broke(side: 'caller' | 'provider'): Promise<unknown> | undefined {
    const exchange = this.#exchange;
    const { notes } = exchange;
    // The caller may leave between the last byte and the close.
    if (exchange.isSettled) return undefined;
    exchange.abort(
      side === 'caller'
        ? callerLeft()
        : new GatewayError(
            'provider_unreachable',
            `The connection to "${this.#target.providerName}" broke during its reply.`,
          ),
    );
    if (notes.failed) return this.#settle('provider_error');
    const reason = asGatewayError(exchange.abortedBy);
    // Many clients hang up as soon as they have read the last event.
    if (reason.code === 'cancelled') return this.#settle(notes.ended ? 'ok' : 'cancelled');
    notes.refuse(reason);
    return this.#settle(this.#isError ? 'provider_error' : 'truncated');
  }

  /** Gives what the caller's next request depends on, if anything: a freed slot, or a remembered id. */
  #settle(outcome: Outcome | (() => Outcome)): Promise<unknown> | undefined {
    const settled = this.#exchange.settle(outcome);
    return this.#exchange.caller.limited ? Promise.all([settled, this.#remembered]) : this.#remembered;
  }
}
