import { distance } from 'fastest-levenshtein';

const MAX_NAME_CHARS = 256;
const MAX_NAMES_LISTED = 20;

const plain = (name: string): string =>
  name
    .slice(0, MAX_NAME_CHARS)
    .toLowerCase()
    .replace(/[\s.-]/g, '_');
const letters = (name: string): string => [...name].sort().join('');

/** The edits that turn a slip into `name`, or Infinity if it is another word. */
function slipDistance(typed: string, name: string): number {
  const edits = distance(typed, name);
  // Two swapped letters count as two edits, which in a short name would be too many.
  if (edits === 2 && letters(typed) === letters(name)) return 1;
  const isPart = `_${name}_`.includes(`_${typed}_`) || `_${typed}_`.includes(`_${name}_`);
  return isPart || edits <= Math.min(3, Math.max(typed.length, name.length) / 3) ? edits : Infinity;
}

/** What to try in place of an unknown name: the one that was probably meant, or else those that there are. */
export function hintFor(typed: string, names: readonly string[]): string {
  const distances = names.map((name) => slipDistance(plain(typed), plain(name)));
  const least = distances.reduce((a, b) => Math.min(a, b), Infinity);
  if (least < Infinity) return `did you mean ${JSON.stringify(names[distances.indexOf(least)])}?`;
  const more = names.length > MAX_NAMES_LISTED ? ', …' : '';
  return `use one of ${names.slice(0, MAX_NAMES_LISTED).join(', ')}${more}.`;
}
