import type { CaptureRule } from '../../../protocol/admin/ledger.ts';
import { requestTimeMs } from '../../ledger/request-id.ts';
import { type CapturedExchange, type CaptureScope, isInScope, type Refusal } from '../../ledger/wire.ts';
import { CaptureParts, type Part } from '../capture/parts.ts';
import { Saved } from './state.ts';

export interface CaptureStatus {
  rule: CaptureRule | null;
  captured: number;
  bytes: number;
}

/** The rule that asks for raw exchanges, and where they are. It ends by itself, at its time or when the store is full. */
export class Captures {
  readonly parts: CaptureParts;
  /** Nothing is left of the bodies that the first release kept in the ledger. */
  readonly oldTableIsClean: Saved<boolean>;
  /** Null once stopped, and undefined if none was ever started. */
  readonly #scope: Saved<CaptureScope | null | undefined>;

  constructor(sql: SqlStorage) {
    this.parts = new CaptureParts(sql);
    this.oldTableIsClean = new Saved(sql, 'capture_table_clean', false);
    this.#scope = new Saved<CaptureScope | null | undefined>(sql, 'capture', undefined);
  }

  get scope(): CaptureScope | null {
    const scope = this.#scope.value;
    return scope && Date.now() < scope.untilMs ? scope : null;
  }

  get wasEverStarted(): boolean {
    return this.#scope.value !== undefined;
  }

  status(): CaptureStatus {
    const { scope } = this;
    const rule = scope && { key: scope.key, model: scope.model, until: new Date(scope.untilMs).toISOString() };
    return { rule, ...this.parts.totals };
  }

  start(scope: CaptureScope): Refusal | undefined {
    if (this.parts.isFull) {
      return { refused: 'conflict', message: 'The capture store is full. Export what you need, then stop with purge.' };
    }
    this.#scope.value = scope;
    return undefined;
  }

  stop(): void {
    if (this.#scope.value) this.#scope.value = null;
  }

  /** The rule is checked again here, because an isolate may not have heard that it was stopped. */
  wants({ id, key, model }: CapturedExchange): boolean {
    const scope = this.#scope.value;
    return !!scope && requestTimeMs(id) < scope.untilMs && isInScope(scope, key, model);
  }

  count(bytes: number, createdMs: number): Part {
    const part = this.parts.count(bytes, createdMs);
    if (this.parts.isFull) this.stop();
    return part;
  }
}
