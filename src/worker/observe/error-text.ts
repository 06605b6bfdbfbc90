// An error keeps its own words. What it quotes of a request or of a model's output is replaced by its shape.
import { isCommonName, isErrorWord } from './error-vocabulary.ts';
import { tagAt } from './landmarks.ts';
import { folded, PrivateText, unescaped, WORD } from './private-text.ts';
import { maskAll, maskKnown, PREVIEW_LENGTH } from './redact.ts';
import { asRun } from './scripts.ts';
import { shapeOf } from './shape.ts';

const MAX_READ_LENGTH = 1024;
const MIN_SHAPE_LENGTH = 48;
const PHRASE_WORDS = 4;
/** Without the text to compare with, this many common words between two unknown ones are taken as part of the quote. */
const MAX_BRIDGED_WORDS = 3;

/** All that follows one of these is a quote, often of output that never reached the gateway. */
const BEFORE_QUOTE = new RegExp(
  [
    // llama-server, and its JSON library
    String.raw`parse input at pos \d+: ?|last read: ?|accepting piece: ?|does not match the expected[^:]{0,40}: ?`,
    // Ollama
    String.raw`\braw=|tool call pars\w+ failed: ?`,
    // pydantic, vLLM's Harmony parser and Groq
    String.raw`input_value=|in message header: ?|failed_generation\W{0,4}`,
    String.raw`\b(?:output|generated text|generation|completion|raw text|raw response)(?: was)?: ?`,
    // Any other failure to parse what a model wrote, unless the JSON library's own words come next.
    String.raw`(?:pars(?:e|ing)|decod(?:e|ing)) (?:the )?(?:model|tool.call|output|response|reply|json)[^:]{0,30}: (?!\[json\.|raw=)`,
  ].join('|'),
  'i',
);
/** Ollama gives the cause after the quote, and pydantic goes on to its next complaint. */
const AFTER_QUOTE = /', err=|'?, input_type=.*/s;
/** pydantic's first complaint, as vLLM and FastAPI spell it. Its `input` comes after `msg`. */
const COMPLAINT =
  /\{[^{]*\{?["']type["']: ?["']\w+["'], ?["']loc["']: ?[([](.*?)[)\]], ?["']msg["']: ?(["'])(.*?)\2[,}].*/s;
/** An upstream server's error, passed on as JSON inside this one. */
const NESTED =
  /\{\s*"(?:error|detail|message|code|type|object)".*?(?:"(?:message|msg)"|(?<="error"|"detail")): ?"((?:[^"\\]|\\.)*).*/s;
/** These say nothing that the sentence beside them does not. */
const LIBRARY_CODE = /\[json\.exception\.[\w.]+\] |\[type=\w+, /g;
/** In quotes, to the end if they never close; in square brackets, if it has a space; or where JSON or a tag begins. */
const SPAN = /(?<![\p{L}\p{N}])(["'`])(.*?)(?:\1(?![\p{L}\p{N}])|$)|\[[^\]\s]*\s[^\]]*\]?|\{.*|[<[]/gsu;

/** A figure that is the engine's own: a count, a size, a place in a text or a list, or a status. */
const OWN_NUMBER = new RegExp(
  [
    String.raw`\d+(?=(?:\.\d+)? ?(?:(?:input |output )?tokens?|bytes|[kmg]i?b|ms|seconds|validation)\b)`,
    String.raw`(?<=\b(?:line|column|char|pos|index) |float|int)\d+`,
    String.raw`(?<=\b(?:status|http|answered|error code):? )\d{1,3}\b`,
    String.raw`(?<=[a-z][.[])\d{1,3}(?=[\].:])`,
  ].join('|'),
  'iy',
);
/** Text that was decoded in the wrong encoding, which no search would find. */
const GARBLED = /[\u0080-\u024f\ufffd]/;

interface Word {
  readonly start: number;
  readonly end: number;
  readonly folded: string;
  isQuote: boolean;
}

function isOwnNumber(text: string, at: number): boolean {
  OWN_NUMBER.lastIndex = at;
  return OWN_NUMBER.test(text);
}

function wordsOf(text: string, source: PrivateText): Word[] {
  return Array.from(text.matchAll(WORD), ({ 0: word, index: start }) => {
    const spelling = folded(word);
    const isCommon = isErrorWord(word) || isOwnNumber(text, start);
    const isQuote = !isCommon && (!source.isComplete || GARBLED.test(word) || source.hasPieceOf(spelling));
    return { start, end: start + word.length, folded: spelling, isQuote };
  });
}

/**
 * Common words are a quote too when they stand as they do in the source. A shorter phrase counts only if it has a
 * quoted word or a figure in it, or is all of a string: any long prompt has "the length of".
 */
function markPhrases(words: readonly Word[], source: PrivateText): void {
  const telling = new Set(words.filter((word) => word.isQuote || /^\d{3}/.test(word.folded)));
  for (let at = 0; at < words.length; at++) {
    for (let size = 2; size <= PHRASE_WORDS && at + size <= words.length; size++) {
      const phrase = words.slice(at, at + size);
      if (phrase.every(({ isQuote }) => isQuote)) continue;
      const letters = phrase.map((word) => word.folded).join('');
      const isTelling = size === PHRASE_WORDS || phrase.some((word) => telling.has(word));
      if (isTelling ? source.has(letters) : source.hasString(letters)) for (const word of phrase) word.isQuote = true;
      else if (isTelling) break;
    }
  }
}

export function withoutQuotedWords(text: string, source: PrivateText): string {
  const words = wordsOf(text, source);
  markPhrases(words, source);
  const reach = source.isComplete ? 1 : 1 + MAX_BRIDGED_WORDS;
  const quotes: { start: number; end: number; last: number }[] = [];
  for (const [at, { start, end, isQuote }] of words.entries()) {
    if (!isQuote) continue;
    const open = quotes.at(-1);
    if (open && at - open.last <= reach) Object.assign(open, { end, last: at });
    else quotes.push({ start, end, last: at });
  }
  let [kept, from] = ['', 0];
  for (const { start, end } of quotes) {
    kept += text.slice(from, start) + asRun(text.slice(start, end));
    from = end;
  }
  return kept + text.slice(from);
}

function withoutQuotes(text: string, source: PrivateText): string {
  let [kept, from] = ['', 0];
  for (const { 0: span, 1: quote, 2: quoted = '', index } of text.matchAll(SPAN)) {
    const isTag = !quote && tagAt(text, index) !== undefined;
    if (span.length === 1 && !isTag) continue;
    kept += withoutQuotedWords(text.slice(from, index), source);
    if (isTag) return kept + shapeAfter(kept, text.slice(index));
    if (!quote) kept += shapeAfter(kept, span);
    else if (source.names.has(quoted) || isCommonName(quoted)) kept += span;
    else kept += quote + shapeAfter(kept, quoted) + quote;
    from = index + span.length;
    if (kept.length >= PREVIEW_LENGTH) return kept;
  }
  return kept + withoutQuotedWords(text.slice(from), source);
}

function shapeAfter(kept: string, text: string): string {
  return shapeOf(text, '', Math.max(MIN_SHAPE_LENGTH, PREVIEW_LENGTH - kept.length));
}

/** Brings a structured error's own sentence out of the brackets in which it would be taken for a quote. */
function unwrapped(message: string): string {
  return message
    .replace(COMPLAINT, (_, place: string, _quote, complaint: string) => {
      return `${place.replace(/["' ]|,$/g, '').replaceAll(',', '.')}: ${complaint}`;
    })
    .replace(NESTED, (_, inner: string) => inner.replaceAll('\\"', '"'));
}

function splitAtQuote(text: string): [own: string, quote: string] {
  const found = BEFORE_QUOTE.exec(text);
  const at = found ? found.index + found[0].length : text.length;
  return [text.slice(0, at), text.slice(at)];
}

/** Cuts before a run's description, not inside it. */
export function cut(text: string, maxLength = PREVIEW_LENGTH): string {
  return text.length > maxLength
    ? text
        .slice(0, maxLength)
        .replace(/«[^»]*$/, '')
        .toWellFormed()
    : text.toWellFormed();
}

/** What may be kept of a provider's or a backend's error. */
export function providerErrorText(message: string, source: PrivateText, secrets: readonly string[]): string {
  let start = maskKnown(message.slice(0, 2 * MAX_READ_LENGTH), secrets).slice(0, MAX_READ_LENGTH);
  // Half of a secret is no longer known for one.
  if (message.length > MAX_READ_LENGTH) start = start.replace(/(?<= )[^ ]*$/, '');
  const [own, quote] = splitAtQuote(start);
  const plain = unescaped(unwrapped(own)).replace(LIBRARY_CODE, '');
  const kept = withoutQuotes(maskAll(plain, secrets).replace(/\s+/g, ' '), source);
  if (!quote) return cut(kept.trim());
  const [quoted = '', cause] = quote.replace(/^'/, '').split(AFTER_QUOTE);
  // The output could hold the same mark, so only the vocabulary is trusted after it.
  const rest = cause ? `, ${withoutQuotes(maskAll(cause, secrets), new PrivateText(null, null))}` : '';
  return cut(kept + shapeAfter(kept + rest, quoted) + rest);
}

/** IOP quotes the catalog's names, and in these two places a value of the caller's. */
const OWN_QUOTE = /(takes no |nothing under )?"((?:[^"\\]|\\.)*)"/g;

export const isName = (text: string): boolean => /^[\w.:/@+*-]+$/.test(text);

/** What may be kept of an error of IOP's own. */
export function ownErrorText(message: string, secrets: readonly string[]): string {
  const shaped = message.replace(OWN_QUOTE, (whole, lead: string | undefined, value: string) =>
    (lead ? isCommonName(value) : isName(value)) ? whole : `${lead ?? ''}"${asRun(value)}"`,
  );
  return cut(maskAll(shaped.slice(0, MAX_READ_LENGTH), secrets));
}
