import type { RunEvent, RunEventOf } from '../../protocol/run.ts';
import { asGatewayError, GatewayError } from '../errors.ts';
import type { Exchange } from '../exchange.ts';
import type { Call } from './decode/call.ts';
import { invalidParameter, unsupportedParameter } from './decode/schema.ts';
import { type Ending, Reply, type Step } from './reply.ts';

function errorFor({ code, message, param }: RunEventOf<'error'>, params: Call['params']): GatewayError {
  // Claude Code compacts its conversation when it sees these words.
  if (code === 'context_length_exceeded') {
    const advice = `The prompt is too long for this model's context length: ${message}`;
    return new GatewayError(code, advice, { param: params.messages ?? 'messages' });
  }
  if (param === undefined) return new GatewayError(code, message);
  const named = Object.hasOwn(params, param) ? (params[param] as string) : param;
  return (code === 'unsupported_parameter' ? unsupportedParameter : invalidParameter)(named, message);
}

/** Follows one run: folds its events into a reply, tells the ledger of them, and settles the exchange. */
export class RunReader {
  readonly reply = new Reply();
  /** Set once the run has finished. */
  ending: Ending | undefined;

  readonly #exchange: Exchange;
  readonly #batches: AsyncIterator<RunEvent[]>;
  readonly #params: Call['params'];
  readonly #maxToolCalls: number;
  readonly #queuedMs: number;
  #toolCalls = 0;

  constructor(exchange: Exchange, call: Call, batches: AsyncIterable<RunEvent[]>) {
    this.#exchange = exchange;
    this.#batches = batches[Symbol.asyncIterator]();
    this.#params = call.params;
    this.#maxToolCalls = call.oneToolCall ? 1 : Number.POSITIVE_INFINITY;
    this.#queuedMs = exchange.elapsedMs;
  }

  /** Takes in the events that arrive next. Throws if the run fails or the exchange is aborted. */
  async read(onStep?: (step: Step) => void): Promise<void> {
    const next = await this.#batches.next();
    this.#exchange.signal.throwIfAborted();
    if (next.done) throw new GatewayError('run_failed', 'The run ended without finishing.');
    for (const event of next.value) {
      if (event.type === 'tool_call' && ++this.#toolCalls > this.#maxToolCalls) continue;
      this.#note(event);
      for (const step of this.reply.add(event)) onStep?.(step);
    }
  }

  #note(event: RunEvent): void {
    const { notes, record } = this.#exchange;
    switch (event.type) {
      case 'start':
        record.timing.queue_ms = this.#exchange.elapsedMs - this.#queuedMs;
        notes.began();
        break;
      case 'text':
      case 'reasoning':
        notes[event.type](event.delta);
        break;
      case 'tool_call':
        notes.toolCall(this.#toolCalls, event.name, event.arguments);
        break;
      case 'usage':
        notes.usage(event);
        break;
      case 'finish':
        this.#finish(event);
        break;
      case 'error':
        throw this.#failure(event);
    }
  }

  #finish({ reason, stop_sequence }: RunEventOf<'finish'>): void {
    const { notes } = this.#exchange;
    if (!this.reply.vectors.length) notes.finish(reason);
    const usage = notes.currentUsage();
    const tokens = {
      input: usage.input_tokens.value ?? 0,
      output: usage.output_tokens.value ?? 0,
      cached: usage.cached_tokens.value ?? undefined,
      reasoning: usage.reasoning_tokens.value ?? undefined,
    };
    this.ending = { reason, stop_sequence, tokens };
  }

  #failure(event: RunEventOf<'error'>): GatewayError {
    const { notes } = this.#exchange;
    const error = errorFor(event, this.#params);
    notes.fail(error.code, error.message);
    if (event.unparsable !== undefined) notes.parseError('invalid_json', event.unparsable);
    // A backend that turned the run away did no work to charge for.
    const mayHaveRun = this.reply.parts.length > 0 || error.code === 'run_failed' || error.code === 'provider_timeout';
    if (!mayHaveRun) notes.began(false);
    return error;
  }

  /** Call when the reply's headers are decided. */
  replying(status: number, error?: GatewayError): void {
    const attempt = this.#exchange.record.attempts.at(-1);
    if (attempt) Object.assign(attempt, error ? { error: error.code } : { status });
    this.#exchange.replying(status);
  }

  /** The last call for every run, which cancels it if it is still going. */
  async settle(error?: GatewayError): Promise<void> {
    const exchange = this.#exchange;
    void this.#batches.return?.();
    if (error) exchange.notes.refuse(error);
    const settled = exchange.settle(error ? (error.code === 'cancelled' ? 'cancelled' : 'run_error') : 'ok');
    if (exchange.caller.limited) await settled;
  }

  /** Settles a run that failed before its reply began, and gives the error to throw. */
  async refuse(thrown: unknown): Promise<GatewayError> {
    const error = asGatewayError(thrown);
    this.replying(error.status, error);
    await this.settle(error);
    return error;
  }
}
