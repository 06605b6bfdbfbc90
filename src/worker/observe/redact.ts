export const PREVIEW_LENGTH = 160;
/** How much of a text is read for its preview. This bounds the work, whatever the text's size. */
export const PREVIEW_SOURCE_LENGTH = 512;
/** A number whose groups are spaced out. Other secrets are one word, or are masked to the end of the text. */
const LONGEST_SPACED_SECRET_LENGTH = 24;
const MIN_KNOWN_SECRET_LENGTH = 6;

/** The start of a word, also after an escape like \n in JSON that is shown as it was written. */
const START = String.raw`(?<![A-Za-z0-9](?<!\\[nrt]))`;

const KEY_BY_SHAPE = [
  String.raw`(?:[spr]k|iop[a-z]*|gh[pousr]|github_pat|glpat|xox[a-z]|hf|gsk|xai|npm|pypi|cfast|nvapi)[-_][\w-]{8,}`,
  '(?:AKIA|ASIA)[A-Z0-9]{12,}',
  String.raw`AIza[\w-]{20,}`,
  String.raw`eyJ[\w-]{8,}(?:\.[\w-]*){0,2}`,
].join('|');

const SHAPED = new RegExp(`${START}(?:${KEY_BY_SHAPE})|-----BEGIN [A-Z ]{0,30}PRIVATE KEY[^]*`, 'g');
/** SHAPED and LONG_WORD try every letter, so each runs only on text that passes a test which skips ahead. */
const MAY_BE_SHAPED = /[-_][\w-]{8}|A[KS]IA|AIza|eyJ/;
const LETTER_BY_DIGIT = /\d(?:[a-z]|(?<=[a-z].))/i;
/** A label is kept, and what it labels is masked. */
const LABELLED = new RegExp(
  '((?:bearer|authorization: {0,4}basic) {1,4}|' +
    '(?:password|passwd|passphrase|pwd|secret|token|credentials?|(?:api|access|private|secret)[ _-]?key)' +
    String.raw`(?:\\?["']? {0,4}[:=] {0,4}| is:? ))(?:\\?"[^"]*"?|'[^']*'?|[^\s,;&"']+)`,
  'gi',
);
const URL_PASSWORD = /(:\/\/)[^\s/@]{1,256}@/g;
const EMAIL = /(?<![\w.+%-])[\w.+%-]+@[\w-]+(?:\.[\w-]+)+/g;
const LONG_NUMBER = /\d(?:[ ().-]{0,2}\d){8,}/g;
const LONG_WORD = /(?<![\w+=-])[\w+=-]{24,}/g;

/** Masks credentials: `known` ones, well-known key formats, and anything labelled as a secret. */
export function maskCredentials(text: string, known: readonly string[]): string {
  let masked = text;
  for (const secret of known) {
    if (secret.length >= MIN_KNOWN_SECRET_LENGTH && masked.includes(secret)) {
      masked = masked.replaceAll(secret, '[secret]');
    }
  }
  if (masked.includes('@')) masked = masked.replace(URL_PASSWORD, '$1[secret]@');
  masked = masked.replace(LABELLED, '$1[secret]');
  return MAY_BE_SHAPED.test(masked) ? masked.replace(SHAPED, '[secret]') : masked;
}

function maskAll(text: string, known: readonly string[]): string {
  let masked = maskCredentials(text, known);
  if (masked.includes('@')) masked = masked.replace(EMAIL, '[email]');
  if (LETTER_BY_DIGIT.test(masked)) {
    masked = masked.replace(LONG_WORD, (word) => (LETTER_BY_DIGIT.test(word) ? '[secret]' : word));
  }
  return masked.replace(LONG_NUMBER, '[number]');
}

/** Redacts, then cuts: the other way round would leave half a secret that no pattern knows. */
export function preview(text: string, known: readonly string[]): string {
  const masked = maskAll(text.slice(0, PREVIEW_SOURCE_LENGTH), known);
  let end = masked.length;
  if (text.length >= PREVIEW_SOURCE_LENGTH) {
    // The source was itself cut, perhaps inside a secret, and masking may have pulled that end into view.
    end = Math.max(0, end - LONGEST_SPACED_SECRET_LENGTH);
    const floor = Math.max(0, end - PREVIEW_LENGTH);
    while (end > floor && masked.charCodeAt(end - 1) > 0x20 && masked.charCodeAt(end - 1) < 0x7f) end--;
  }
  return masked.slice(0, Math.min(end, PREVIEW_LENGTH)).toWellFormed();
}
