// The kinds of character that a shape names. Each is a bit, so that a run's kinds add up with `|`.

const NAMES = [
  'latin',
  'greek',
  'cyrillic',
  'hebrew',
  'arabic',
  'indic',
  'thai',
  'hangul',
  'kana',
  'han',
  'emoji',
  'other',
  'digits',
] as const;

const bit = (name: (typeof NAMES)[number]): number => 1 << NAMES.indexOf(name);

/** Punctuation is named only in a run that has nothing else. White space has no bit. */
export const SYMBOL = 1 << NAMES.length;

/** Each kind holds from its code unit up to the next one's. Blocks are close enough for telling scripts apart. */
const BLOCKS: readonly (readonly [start: number, kind: number])[] = [
  [0x80, SYMBOL],
  [0xc0, bit('latin')],
  [0x370, bit('greek')],
  [0x400, bit('cyrillic')],
  [0x530, bit('other')],
  [0x590, bit('hebrew')],
  [0x600, bit('arabic')],
  [0x780, bit('other')],
  [0x900, bit('indic')],
  [0xe00, bit('thai')],
  [0xe80, bit('other')],
  [0x1100, bit('hangul')],
  [0x1200, bit('other')],
  [0x1e00, bit('latin')],
  [0x1f00, bit('greek')],
  [0x2000, SYMBOL],
  [0x2600, bit('emoji')],
  [0x27c0, SYMBOL],
  [0x3040, bit('kana')],
  [0x3100, bit('other')],
  [0x3130, bit('hangul')],
  [0x3190, SYMBOL],
  [0x3400, bit('han')],
  [0xa000, bit('other')],
  [0xac00, bit('hangul')],
  [0xd800, bit('other')],
  [0xd830, bit('emoji')],
  [0xd840, bit('han')],
  [0xd890, bit('other')],
  // The first half of a surrogate pair has named it.
  [0xdc00, SYMBOL],
  [0xe000, bit('other')],
  [0xfe00, SYMBOL],
];

/** By a code unit's upper twelve bits. */
const BY_BLOCK = new Uint16Array(0x1000);
for (const [start, kind] of BLOCKS) BY_BLOCK.fill(kind, start >> 4);

export const ASCII_KINDS = new Uint16Array(0x80)
  .fill(SYMBOL)
  .fill(0, 0x09, 0x0e)
  .fill(0, 0x20, 0x21)
  .fill(bit('digits'), 0x30, 0x3a)
  .fill(bit('latin'), 0x41, 0x5b)
  .fill(bit('latin'), 0x61, 0x7b);

export const kindOf = (code: number): number => (code < 0x80 ? ASCII_KINDS[code] : BY_BLOCK[code >> 4]) as number;

const MAX_NAMED_KINDS = 3;

function namesOf(kinds: number): string {
  if (kinds === 0) return 'blank';
  let names = '';
  for (let left = kinds & ~SYMBOL, named = 0; left !== 0; left &= left - 1, named++) {
    if (named === MAX_NAMED_KINDS) return 'mixed';
    const name = NAMES[31 - Math.clz32(left & -left)] as string;
    names = named ? `${names}+${name}` : name;
  }
  return names || 'symbols';
}

/** What stands for a run of text. Guillemets are Latin-1, so the record stays a string of one byte a character. */
export function describeRun(length: number, kinds: number, lineBreaks = 0): string {
  return lineBreaks ? `«${length} ${namesOf(kinds)}, ${lineBreaks + 1} lines»` : `«${length} ${namesOf(kinds)}»`;
}

/** A text as one run, whatever structure it has. */
export function asRun(text: string): string {
  let kinds = 0;
  for (let at = 0; at < text.length; at++) kinds |= kindOf(text.charCodeAt(at));
  return describeRun(text.length, kinds);
}
