import type { Count } from '../protocol/record.ts';

export const NOTHING = '-';

export function formatNumber(value: number | null): string {
  return value === null ? NOTHING : value.toLocaleString('en-US');
}

/** Cents, but with the first digits of a smaller sum, so that it does not look like nothing. */
export function formatUsd(value: number): string {
  const digits = value !== 0 && Math.abs(value) < 0.1 ? { maximumSignificantDigits: 3 } : {};
  return value.toLocaleString('en-US', { style: 'currency', currency: 'USD', ...digits });
}

export function formatMs(ms: number | null): string {
  if (ms === null) return NOTHING;
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** In UTC, and spelled so that it can be pasted into --since. */
export function formatTime(instant: string | null): string {
  return instant ? `${new Date(instant).toISOString().slice(0, 19)}Z` : NOTHING;
}

/** A figure, led by ~ unless all of it was reported. */
export function formatCount({ value, source }: Count, format: (value: number) => string = formatNumber): string {
  return value === null ? NOTHING : `${source === 'provider_reported' ? '' : '~'}${format(value)}`;
}

export function plural(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** The size of each table, by what it holds: "2 providers, 1 model". */
export function countEntries(tables: Record<string, object>): string {
  return Object.entries(tables)
    .map(([noun, table]) => plural(Object.keys(table).length, noun))
    .join(', ');
}
