import { DAY_MS, utcDate } from '../../lib/format.ts';
import { choice, type Params } from '../../lib/view.ts';

export const PERIODS = {
  today: 'Today',
  '7d': 'Last 7 days',
  '30d': 'Last 30 days',
  month: 'This month',
  'last-month': 'Last month',
};
type Period = keyof typeof PERIODS;

/** UTC dates, both included. */
export interface Days {
  from: string;
  to: string;
}

function daysOf(period: Period): Days {
  const now = new Date();
  const monthStartMs = (shift: number): number => Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + shift);
  if (period === 'last-month') return { from: utcDate(monthStartMs(-1)), to: utcDate(monthStartMs(0) - DAY_MS) };
  const fromMs = period === 'month' ? monthStartMs(0) : +now - { today: 0, '7d': 6, '30d': 29 }[period] * DAY_MS;
  return { from: utcDate(fromMs), to: utcDate(+now) };
}

const isDate = (text: string | undefined): text is string =>
  /^\d{4}-\d\d-\d\d$/.test(text ?? '') && !Number.isNaN(Date.parse(text ?? ''));

/** The days that the hash asks for, and their name unless they were picked one by one. */
export function chosenDays({ from, to, period }: Params): Days & { period?: Period } {
  if (isDate(from) && isDate(to)) return { from, to };
  const named = choice(PERIODS, period) ?? '30d';
  return { ...daysOf(named), period: named };
}

/** The admin API's range, whose end is left out. */
export const rangeOf = ({ from, to }: Days): { since: string; until: string } => ({
  since: from,
  until: utcDate(Date.parse(to) + DAY_MS),
});
