export const NONE = '–';

// The console is in English, and "1.234" must not mean two things on one page.
const numbers = (options: Intl.NumberFormatOptions): ((value: number) => string) =>
  new Intl.NumberFormat('en-US', options).format;

export const count = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: 'compact', maximumSignificantDigits: 3 });
export const percent = numbers({
  style: 'percent',
  maximumSignificantDigits: 2,
  maximumFractionDigits: 1,
  roundingPriority: 'morePrecision',
});
const threeDigits = numbers({ maximumSignificantDigits: 3 });
const cents = numbers({ style: 'currency', currency: 'USD' });
const fractionsOfCents = numbers({ style: 'currency', currency: 'USD', maximumSignificantDigits: 2 });

export const usd = (value: number): string =>
  value !== 0 && Math.abs(value) < 0.01 ? fractionsOfCents(value) : cents(value);

export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export function duration(ms: number | null): string {
  if (ms === null) return NONE;
  if (ms < 999.5) return `${count(ms)} ms`;
  return ms < 120_000 ? `${threeDigits(ms / 1000)} s` : `${threeDigits(ms / 60_000)} min`;
}

function times(options: Intl.DateTimeFormatOptions): (at: string | number) => string {
  const format = new Intl.DateTimeFormat('en-US', { hourCycle: 'h23', ...options });
  return (at) => format.format(new Date(at));
}

export const day = times({ month: 'short', day: 'numeric' });
export const minute = times({ timeStyle: 'short' });
export const second = times({ timeStyle: 'medium' });
export const fullTime = times({ dateStyle: 'medium', timeStyle: 'long' });

/** The time of day, led by the date unless it is today's. */
export function clock(at: string): string {
  const today = new Date(at).toDateString() === new Date().toDateString();
  return today ? second(at) : `${day(at)}, ${second(at)}`;
}

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
const UNITS = [
  ['day', DAY_MS],
  ['hour', HOUR_MS],
  ['minute', 60_000],
] as const;
const relativeTime = new Intl.RelativeTimeFormat('en-US');

function distance(ms: number, direction: 1 | -1): string | undefined {
  const unit = UNITS.find(([, unitMs]) => ms >= unitMs);
  return unit && relativeTime.format(direction * Math.round(ms / unit[1]), unit[0]);
}

// Two functions, so that a browser whose clock is behind never puts a past event in the future.
export const ago = (at: string): string => distance(Date.now() - Date.parse(at), -1) ?? 'just now';
export const fromNow = (at: string): string => distance(Date.parse(at) - Date.now(), 1) ?? 'within a minute';

/** The UTC date, as 2027-01-31. */
export const utcDate = (ms: number): string => new Date(ms).toISOString().slice(0, 10);

/** `provider_error` as "Provider error". */
export const sentence = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' ');
