import type { KeySettings } from '../../../../protocol/admin/keys.ts';
import { DAY_MS, floorTo } from '../../../ledger/time.ts';
import type { Ask, Refusal, Verdict } from '../../../ledger/wire.ts';
import type { Charge } from '../records.ts';
import { SlidingWindow } from './window.ts';

/** Sums of prices carry rounding error, which must not leave a spent budget looking open. */
const USD_TOLERANCE = 1e-12;

export function periodStartMs(period: KeySettings['period'], now: number): number {
  if (period === null) return 0;
  const today = floorTo(now, DAY_MS);
  return period === 'day' ? today : new Date(today).setUTCDate(1);
}

function tooMany(limit: string, waitMs: number): Refusal {
  const seconds = Math.max(1, Math.ceil(waitMs / 1000));
  return {
    refused: 'rate_limit_exceeded',
    message: `This key has reached its limit of ${limit}. Try again in ${seconds} s.`,
    headers: { 'retry-after': String(seconds) },
  };
}

function noQuota(message: string): Refusal {
  return { refused: 'insufficient_quota', message, headers: { 'x-should-retry': 'false' } };
}

/** What one key is using. It is all in memory, and is rebuilt from the journal and the records. */
export class Meter {
  running = 0;
  reserved: Charge = { tokens: 0, usd: 0 };
  /** These exist from the first request that the matching limit applies to. */
  requests: SlidingWindow | undefined;
  tokens: SlidingWindow | undefined;
  #spent: (Charge & { sinceMs: number }) | undefined;
  readonly #loadSpent: (sinceMs: number) => Charge;

  constructor(loadSpent: (sinceMs: number) => Charge) {
    this.#loadSpent = loadSpent;
  }

  hold({ tokens, usd }: Charge): void {
    this.running++;
    this.reserved.tokens += tokens;
    this.reserved.usd += usd;
  }

  release({ tokens, usd }: Charge): void {
    this.running--;
    this.reserved = this.running
      ? { tokens: this.reserved.tokens - tokens, usd: this.reserved.usd - usd }
      : { tokens: 0, usd: 0 };
  }

  /** A request counts against the budget period that it started in, and the minute that it ended in. */
  charge(startedMs: number, tokens: number, usd: number, now: number): void {
    if (tokens > 0 && this.tokens) {
      this.tokens.total(now);
      this.tokens.add(now, tokens);
    }
    if (!this.#spent || startedMs < this.#spent.sinceMs) return;
    this.#spent.tokens += tokens;
    this.#spent.usd += usd;
  }

  /** Has the spending read from the store again. */
  recount(): void {
    this.#spent = undefined;
  }

  /** Admits a request, taking its slot and its reservation, or says why not. */
  admit(settings: KeySettings, ask: Ask, reservation: Charge, now: number): Verdict {
    this.requests = settings.rpm === null ? undefined : (this.requests ?? new SlidingWindow());
    this.tokens = settings.tpm === null ? undefined : (this.tokens ?? new SlidingWindow());
    const refusal = this.#overBudget(settings, ask, now) ?? this.#overLimit(settings, now);
    if (!refusal) {
      this.hold(reservation);
      this.requests?.add(now, 1);
    }
    if (!this.requests && !this.tokens) return refusal ?? null;
    return { ...refusal, headers: { ...refusal?.headers, ...this.#headers(settings, now) } };
  }

  #overBudget(
    { budget_tokens, budget_usd, period }: KeySettings,
    [model, , usd]: Ask,
    now: number,
  ): Refusal | undefined {
    if (budget_tokens === null && budget_usd === null) return undefined;
    if (budget_usd !== null && usd === null) {
      return noQuota(`This key has a budget in USD, and the model "${model}" has no price in the catalog.`);
    }
    const sinceMs = periodStartMs(period, now);
    if (this.#spent?.sinceMs !== sinceMs) this.#spent = { ...this.#loadSpent(sinceMs), sinceMs };
    const [spent, { reserved }] = [this.#spent, this];
    const usedUp = (budget: string, isSpent: boolean): Refusal => {
      const name = `${budget}${period ? ` a ${period}` : ''}`;
      return noQuota(
        isSpent
          ? `This key has spent its budget of ${name}.`
          : `What is left of this key's budget of ${name} is reserved by requests that are still running.`,
      );
    };
    if (budget_tokens !== null && spent.tokens + reserved.tokens >= budget_tokens) {
      return usedUp(`${budget_tokens} tokens`, spent.tokens >= budget_tokens);
    }
    if (budget_usd !== null && spent.usd + reserved.usd + USD_TOLERANCE >= budget_usd) {
      return usedUp(`${budget_usd} USD`, spent.usd + USD_TOLERANCE >= budget_usd);
    }
    return undefined;
  }

  #overLimit({ rpm, tpm, concurrency }: KeySettings, now: number): Refusal | undefined {
    const { requests, tokens } = this;
    if (rpm !== null && requests && requests.total(now) >= rpm) {
      return tooMany(`${rpm} requests a minute`, requests.msUntilUnder(rpm, now));
    }
    if (tpm !== null && tokens && tokens.total(now) + this.reserved.tokens >= tpm) {
      return tooMany(`${tpm} tokens a minute`, tokens.msUntilUnder(tpm, now));
    }
    if (concurrency !== null && this.running >= concurrency) return tooMany(`${concurrency} requests at once`, 0);
    return undefined;
  }

  #headers({ rpm, tpm }: KeySettings, now: number): Record<string, string> {
    const headers: Record<string, string> = {};
    const describe = (unit: string, limit: number, window: SlidingWindow, reserved: number): void => {
      headers[`x-ratelimit-limit-${unit}`] = String(limit);
      headers[`x-ratelimit-remaining-${unit}`] = String(Math.max(0, Math.floor(limit - window.total(now) - reserved)));
      headers[`x-ratelimit-reset-${unit}`] = `${Math.ceil(window.msUntilEmpty(now) / 1000)}s`;
    };
    if (rpm !== null && this.requests) describe('requests', rpm, this.requests, 0);
    if (tpm !== null && this.tokens) describe('tokens', tpm, this.tokens, this.reserved.tokens);
    return headers;
  }
}
