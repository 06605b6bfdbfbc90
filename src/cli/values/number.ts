import { InvalidArgumentError } from 'commander';

const MAX_NUMBER_CHARS = 40;
const POINT_DECIMAL = /^(\d*\.?\d+(e[+-]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)$/i;
const COMMA_DECIMAL = /^(\d+(,\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)$/;

/** Each value that `text` could mean: 1,500 is fifteen hundred in some countries and one and a half in others. */
function readings(text: string): number[] {
  if (text.length > MAX_NUMBER_CHARS) return [];
  const bare = text
    .normalize('NFKC')
    .replace(/^\s*\$|\$\s*$/, '')
    .trim()
    .replace(/(?<=\d)[\s_'’](?=\d{3}(?!\d))/g, '');
  const values: number[] = [];
  if (POINT_DECIMAL.test(bare)) values.push(Number(bare.replaceAll(',', '')));
  if (COMMA_DECIMAL.test(bare)) values.push(Number(bare.replaceAll('.', '').replace(',', '.')));
  return [...new Set(values)].filter(Number.isFinite);
}

/** A whole number. Nobody gives a count three decimals, so 1,000 and 1.000 are both a thousand. */
export function parseCount(text: string): number {
  const value = Math.max(...readings(text));
  if (!Number.isSafeInteger(value) || value < 1) throw new InvalidArgumentError('Give a whole number above 0.');
  return value;
}

export function parseAmount(text: string): number {
  const [value, other] = readings(text);
  if (!value) throw new InvalidArgumentError('Give a number above 0, like 12.50.');
  if (other !== undefined) {
    throw new InvalidArgumentError(
      `"${text}" could be ${value} or ${other}; write ${Math.max(value, other)} or ${Math.min(value, other).toFixed(4)}.`,
    );
  }
  return value;
}

export function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('Give a port from 0 to 65535.');
  return Number(text);
}
