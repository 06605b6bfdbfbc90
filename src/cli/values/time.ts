import { InvalidArgumentError } from 'commander';

const UNIT_S: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const MAX_SPAN_S = 100 * 365 * 86_400;
const MONTHS = 'january february march april may june july august september october november december'.split(' ');

const SPAN = /^(\d+(?:\.\d+)?) ?([a-z]*)$/i;
const CLOCK = /[t ](\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$/i;
const EXAMPLES = 'a date like 2027-01-31 or a time like 2027-01-31T09:00Z';

type CalendarDate = [year: number, month: number, day: number];

/** A span such as 30m or 7d, in seconds. */
export function parseSpan(text: string): number {
  const [, amount, unit = ''] = SPAN.exec(text.trim()) ?? [];
  if (amount && Number(amount) === 0) return 0;
  if (unit === 'M') throw new InvalidArgumentError('"M" could mean minutes or months; write m, or days like 30d.');
  const letter = /^(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)$/.exec(
    unit.toLowerCase(),
  )?.[0][0];
  const seconds = Number(amount) * (UNIT_S[letter ?? ''] ?? Number.NaN);
  if (Number.isNaN(seconds)) {
    throw new InvalidArgumentError('Give a span with its unit (s, m, h, d or w), like 30m or 7d.');
  }
  if (seconds > MAX_SPAN_S) throw new InvalidArgumentError('That is more than 100 years.');
  return Math.round(seconds);
}

function calendarDate(text: string): CalendarDate {
  const parts = text
    .toLowerCase()
    .split(/[-/., ]+/, 5)
    .filter(Boolean);
  const named = parts.findIndex((part) => part.length >= 3 && MONTHS.some((month) => month.startsWith(part)));
  const month = named < 0 ? undefined : MONTHS.findIndex((name) => name.startsWith(parts[named] ?? '')) + 1;
  const digits = parts.filter((_, index) => index !== named).join(' ');
  const [a = 0, b = 0, c = 0] = digits.split(' ').map(Number);
  if (month && /^\d\d? \d{4}$/.test(digits)) return [b, month, a];
  if (!month && /^\d{4} \d\d? \d\d?$/.test(digits)) return [a, b, c];
  if (!month && /^\d\d? \d\d? \d{4}$/.test(digits)) {
    if (a > 12 || a === b) return [c, b, a];
    if (b > 12) return [c, a, b];
    throw new InvalidArgumentError(`"${text}" could be day first or month first; put the year first, like 2027-01-31.`);
  }
  const cause = /^\d{5}(\.\d+)?$/.test(text) ? "That looks like a spreadsheet's day number. " : '';
  throw new InvalidArgumentError(`${cause}Give ${EXAMPLES}.`);
}

function offsetMs(zone: string): number {
  const [, sign, hours = 0, minutes = 0] = /^([+-])(\d\d):?(\d\d)?$/.exec(zone) ?? [];
  if (Number(hours) > 14 || Number(minutes) > 59) throw new InvalidArgumentError(`There is no time zone ${zone}.`);
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

/** A date (its start, in UTC) or a time, as an ISO instant. Whatever could be read two ways is refused. */
export function parseDate(input: string): string {
  const text = input.trim();
  const clock = CLOCK.exec(text);
  const [year, month, day] = calendarDate(text.slice(0, clock?.index));
  const [, hourText = 0, minute = 0, second = 0, fraction = 0, half, zone] = clock ?? [];
  const hour = half ? (Number(hourText) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hourText);
  const asUtc = new Date(Date.UTC(year, month - 1, day, hour, Number(minute), Number(second), Number(fraction) * 1000));
  const readBack = [asUtc.getUTCFullYear(), asUtc.getUTCMonth() + 1, asUtc.getUTCDate(), asUtc.getUTCMinutes()];
  if (String(readBack) !== String([year, month, day, Number(minute)])) {
    throw new InvalidArgumentError(`There is no such date or time as "${text}".`);
  }
  if (clock && !zone && asUtc.getTimezoneOffset() !== 0) {
    throw new InvalidArgumentError(`"${text}" could be UTC or local time; end it with Z, or an offset like +09:00.`);
  }
  return new Date(asUtc.getTime() - offsetMs(zone ?? 'Z')).toISOString();
}

function parseTime(text: string, direction: 1 | -1): string {
  if (text === 'now') return new Date().toISOString();
  if (/^\d+$/.test(text.trim())) {
    throw new InvalidArgumentError(`A bare number could mean many things; give a span like 7d, ${EXAMPLES}.`);
  }
  if (!SPAN.test(text.trim())) return parseDate(text);
  return new Date(Date.now() + direction * parseSpan(text) * 1000).toISOString();
}

/** A date, a time, or a span counted back from now. */
export const parsePastTime = (text: string): string => parseTime(text, -1);

/** A date, a time, or a span counted on from now. */
export const parseFutureTime = (text: string): string => parseTime(text, 1);
