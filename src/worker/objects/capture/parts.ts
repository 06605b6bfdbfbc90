import { MIB } from '../../bytes.ts';
import { DAY_MS, HOUR_MS } from '../../ledger/time.ts';
import { Saved } from '../ledger/state.ts';
import { MAX_LINE_BYTES } from './line.ts';

export const CAPTURE_KEPT_MS = DAY_MS;
export const MAX_CAPTURED_BYTES = 64 * MIB;
const MAX_CAPTURED_EXCHANGES = 1000;

/** One CaptureStore object. It takes exchanges for an hour from its first, and is named for that moment. */
export interface Part {
  openedMs: number;
  /** Exchanges are numbered across the parts. */
  lastSeq: number;
  captured: number;
  bytes: number;
}

/** The ledger's list of the CaptureStore objects that hold something, oldest first. */
export class CaptureParts {
  readonly #parts: Saved<Part[]>;

  constructor(sql: SqlStorage) {
    this.#parts = new Saved<Part[]>(sql, 'capture_parts', []);
  }

  get all(): Part[] {
    return this.#parts.value;
  }

  get totals(): { captured: number; bytes: number } {
    const sum = (field: 'captured' | 'bytes'): number => this.all.reduce((total, part) => total + part[field], 0);
    return { captured: sum('captured'), bytes: sum('bytes') };
  }

  get isFull(): boolean {
    const { captured, bytes } = this.totals;
    return captured >= MAX_CAPTURED_EXCHANGES || bytes + MAX_LINE_BYTES > MAX_CAPTURED_BYTES;
  }

  /** Counts an exchange, and gives the part that is to hold it as its `lastSeq`. */
  count(bytes: number, createdMs: number): Part {
    const last = this.all.at(-1);
    const open = last && createdMs < last.openedMs + HOUR_MS ? last : undefined;
    const part = {
      openedMs: open?.openedMs ?? createdMs,
      lastSeq: (last?.lastSeq ?? 0) + 1,
      captured: (open?.captured ?? 0) + 1,
      bytes: (open?.bytes ?? 0) + bytes,
    };
    this.#parts.value = [...this.all.filter((other) => other !== open), part];
    return part;
  }

  /** For an exchange that its part did not take after all. */
  uncount({ openedMs }: Part, bytes: number): void {
    this.#parts.value = this.all.map((part) =>
      part.openedMs === openedMs ? { ...part, captured: part.captured - 1, bytes: part.bytes - bytes } : part,
    );
  }

  remove({ openedMs }: Part): void {
    this.#parts.value = this.all.filter((part) => part.openedMs !== openedMs);
  }
}
