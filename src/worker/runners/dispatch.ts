import type { RunnerProvider } from '../../protocol/catalog.ts';
import { isTerminal, type RunErrorCode, type RunEvent, type RunRequest } from '../../protocol/run.ts';
import { encodeText } from '../bytes.ts';
import type { Target } from '../catalog/route.ts';
import type { Env, Scope } from '../env.ts';
import { type Channel, type Ending, type Errand, noRunner, openChannel } from './channel.ts';
import { EventLines } from './event-lines.ts';
import { sendTicket } from './tickets.ts';

/** What a run is waiting for, named as in the provider's `*_timeout_s` settings. */
type Phase = 'queue' | 'first_byte' | 'idle';

const errorEvent = (code: RunErrorCode, message: string): RunEvent => ({ type: 'error', code, message });

/** One try at a run, on one runner, under the provider's three timeouts. */
class Attempt {
  readonly provider: RunnerProvider;
  readonly #channel: Channel;
  readonly #lines = new EventLines();
  #phase: Phase = 'queue';
  #sinceMs = Date.now();
  #timer: ReturnType<typeof setTimeout> | null = null;

  constructor(channel: Channel, provider: RunnerProvider) {
    this.#channel = channel;
    this.provider = provider;
    this.#watch();
  }

  /** True while a second try could neither repeat output nor repeat an effect. */
  get repeatable(): boolean {
    return this.#phase !== 'idle' && !this.#channel.assignment?.side_effects;
  }

  async read(): Promise<RunEvent[] | Ending> {
    const arrived = await this.#channel.read();
    if (!Array.isArray(arrived)) return arrived;
    const events = arrived.flatMap((chunk) => this.#lines.push(chunk));
    const before = this.#phase;
    if (before !== 'idle' && events.length) {
      this.#phase = events.every(({ type }) => type === 'start') ? 'first_byte' : 'idle';
    }
    if (this.#phase !== before || before === 'idle') this.#sinceMs = Date.now();
    if (this.#phase !== before) this.#watch();
    return events;
  }

  timeoutEvent(): RunEvent {
    const setting = `${this.#phase}_timeout_s` as const;
    const limit = `${this.provider[setting]} s (${setting})`;
    if (this.#phase === 'queue') return errorEvent('queue_timeout', `No runner was free within ${limit}.`);
    return errorEvent('provider_timeout', `The run made no progress for ${limit}.`);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#channel.cancel();
  }

  /** A token only moves `#sinceMs`; the timer finds that out when it wakes. */
  #watch(): void {
    clearTimeout(this.#timer);
    const leftMs = this.#sinceMs + this.provider[`${this.#phase}_timeout_s`] * 1000 - Date.now();
    if (leftMs <= 0) this.#channel.close({ reason: 'timeout' });
    else if (!this.#channel.ending) this.#timer = setTimeout(() => this.#watch(), Math.ceil(leftMs));
  }
}

function endingEvent({ reason }: Ending, attempt: Attempt, errand: Errand): RunEvent {
  switch (reason) {
    case 'timeout':
      return attempt.timeoutEvent();
    case 'no_runner':
      return errorEvent('no_runner', noRunner(errand).message);
    case 'runner_lost':
    case 'pool_lost':
      return errorEvent('run_failed', 'The connection to the runner was lost during the run.');
    default:
      return errorEvent('run_failed', 'The runner ended the run without finishing it.');
  }
}

/** Another runner's try at a run whose own was lost, if that is safe and a pool will have it. */
async function retry(env: Env, errand: Errand, attempt: Attempt, { reason }: Ending): Promise<Attempt | undefined> {
  // Only once: a prompt that crashes its runner must not go on to crash them all.
  if ((reason !== 'runner_lost' && reason !== 'pool_lost') || !attempt.repeatable || errand.claim.again) return;
  errand.claim = { backend: errand.claim.backend, again: true };
  const channel = await openChannel(env, errand).catch(() => undefined);
  return channel && new Attempt(channel, attempt.provider);
}

async function* follow(env: Env, errand: Errand, first: Attempt): AsyncIterable<RunEvent[]> {
  let attempt = first;
  let started = false;
  try {
    while (!errand.signal.aborted) {
      let arrived = await attempt.read();
      if (!Array.isArray(arrived)) {
        attempt.stop();
        const next = await retry(env, errand, attempt, arrived);
        arrived = next ? [] : [endingEvent(arrived, attempt, errand)];
        attempt = next ?? attempt;
      }
      if (errand.signal.aborted) return;
      if (!attempt.repeatable) errand.body = [];
      const batch: RunEvent[] = [];
      for (const event of arrived) {
        if (event.type !== 'start' || !started) batch.push(event);
        started = true;
        if (!isTerminal(event)) continue;
        attempt.stop();
        yield batch;
        return;
      }
      if (batch.length) yield batch;
    }
  } finally {
    attempt.stop();
  }
}

/**
 * Resolves once the provider's pool has accepted the run; throws a GatewayError, `no_runner` or `overloaded`, if it
 * will not. Events come in batches: `start` when a runner takes the run, and last exactly one `finish` or `error`.
 * Aborting `signal`, or leaving the loop, cancels the run and ends the iteration.
 */
export async function startRun(
  { env, ctx }: Scope,
  { providerName, provider }: Target<RunnerProvider>,
  request: RunRequest,
  signal: AbortSignal,
): Promise<AsyncIterable<RunEvent[]>> {
  const { model, run_id } = request;
  const errand: Errand = {
    provider: providerName,
    claim: { backend: model, ticket: provider.dispatch === 'queue' ? run_id : undefined },
    opening: ({ stream, backend }, body_bytes) => ({ type: 'run', stream, backend: backend ?? model, body_bytes }),
    body: [encodeText(JSON.stringify(request))],
    signal,
  };
  const first = new Attempt(await openChannel(env, errand), provider);
  if (errand.claim.ticket) ctx.waitUntil(sendTicket(env, { run_id, provider: providerName }));
  return follow(env, errand, first);
}
