import { InvalidArgumentError } from 'commander';
import * as fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { parseAmount, parseCount } from '../../src/cli/values/number.ts';
import { parseDate, parseFutureTime, parsePastTime, parseSpan } from '../../src/cli/values/time.ts';

const check = (...parts) => fc.assert(fc.property(...parts), { seed: 1 });

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

test.each([
  '2027-01-31',
  '2027/1/31',
  '31.01.2027',
  '1/31/2027',
  '31 Jan 2027',
  'January 31, 2027',
  '2027-01-31T09:00+09:00',
])('%s is the start of that day in UTC', (text) => expect(parseDate(text)).toBe('2027-01-31T00:00:00.000Z'));

test.each([
  ['01/02/2027', 'day first or month first'],
  ['2027-02-30', 'no such date'],
  ['2027-01-31T25:00Z', 'no such date'],
  ['31/01/27', 'a date like 2027-01-31'],
  ['1M', 'minutes or months'],
  ['3mo', 's, m, h, d or w'],
  ['7', 'bare number'],
])('%s is refused by name', (text, cause) => expect(() => parsePastTime(text)).toThrow(cause));

test('a time with no zone is taken only where local time is UTC', () => {
  vi.stubEnv('TZ', 'UTC');
  expect(parseDate('2027-01-31 9:00 PM')).toBe('2027-01-31T21:00:00.000Z');
  vi.stubEnv('TZ', 'Asia/Seoul');
  expect(() => parseDate('2027-01-31 09:00')).toThrow('UTC or local time');
});

test('a span counts back for a filter and on for an expiry', () => {
  vi.setSystemTime('2027-01-31T12:00:00Z');
  expect([parsePastTime('7d'), parseFutureTime('90 min')]).toEqual([
    '2027-01-24T12:00:00.000Z',
    '2027-01-31T13:30:00.000Z',
  ]);
});

test('any ISO instant reads as itself', async () => {
  const instants = fc.date({ min: new Date('1970'), max: new Date('9999'), noInvalidDate: true });
  await check(instants, (date) => parseDate(date.toISOString()) === date.toISOString());
});

test('a number reads the same in each country', async () => {
  await check(fc.integer({ min: 1 }), fc.constantFrom('en-US', 'de-DE', 'fr-FR', 'de-CH'), (count, locale) => {
    expect(parseCount(count.toLocaleString(locale))).toBe(count);
    expect(parseAmount((count / 100).toLocaleString(locale, { minimumFractionDigits: 2 }))).toBe(count / 100);
  });
});

test('any other text is read or refused with a message', async () => {
  const text = fc.string({ unit: fc.constantFrom(...'0123456789-/.,: TZdme+'), maxLength: 24 });
  await check(text, fc.constantFrom(parsePastTime, parseSpan, parseCount, parseAmount), (input, parse) => {
    try {
      expect(parse(input)).not.toBeNaN();
    } catch (error) {
      expect(error).toBeInstanceOf(InvalidArgumentError);
    }
  });
});
