// An error keeps its own words. What it quotes of a request or of a model's output is replaced by its shape.
import { isCommonName, isErrorWord, isFunctionWord, STOCK_PHRASES } from './error-vocabulary.ts';
import { tagAt } from './landmarks.ts';
import { folded, PrivateText, unescaped, WORD } from './private-text.ts';
import { maskAll, maskKnown, PREVIEW_LENGTH } from './redact.ts';
import { asRun } from './scripts.ts';
import { shapeOf } from './shape.ts';

const MAX_READ_LENGTH = 1024;
const MIN_SHAPE_LENGTH = 48;
const PHRASE_WORDS = 4;
/** A model's name this long may be taken for a key. */
const LONG_NAME_LENGTH = 24;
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
    String.raw`\b(?:output|generated text|raw text|raw response)(?: was)?: ?`,
    // In "failed during generation:" the word names a step, and a cause follows.
    String.raw`\b(?<!(?:failed|error) (?:during|in) (?:chat )?)(?:generation|completion)(?: was)?: ?`,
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
/** The same as Python prints it, which is how LiteLLM passes one on. */
const NESTED_IN_PYTHON = /\{'error': (?:\{[^{}]*?'message': )?(["'])((?:(?!\1)[^\\]|\\.)*).*/s;
/** These say nothing that the sentence beside them does not. */
const LIBRARY_CODE = /\[json\.exception\.[\w.]+\] |\[type=\w+, /g;
/** In quotes, to the end if they never close; in square brackets, if it has a space; or where JSON or a tag begins. */
const SPAN = /(?<![\p{L}\p{N}])(["'`])(.*?)(?:\1(?![\p{L}\p{N}])|$)|\[(?!Errno \d+\])[^\]\s]*\s[^\]]*\]?|\{.*|[<[]/gsu;

/** A figure that is the engine's own: a count, a size, a place in a text or a list, or a status. */
const OWN_NUMBER = new RegExp(
  [
    String.raw`\d+(?=(?:\.\d+)? ?(?:(?:input |output )?tokens?|bytes|[kmg]i?b|ms|seconds|validation)\b)`,
    String.raw`(?<=\b(?:line|column|char|pos|index) |float|int)\d+`,
    String.raw`(?<=\b(?:status|http|answered|errno|error code):? )\d{1,3}\b`,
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
  /** Part of a stock phrase or of the model's name, and so never a quote. */
  readonly isOwn: boolean;
  isQuote: boolean;
}

function isOwnNumber(text: string, at: number): boolean {
  OWN_NUMBER.lastIndex = at;
  return OWN_NUMBER.test(text);
}

function ownSpans(text: string, { servedModel }: PrivateText): [start: number, end: number][] {
  const spans = Array.from(text.matchAll(STOCK_PHRASES), ({ 0: phrase, index }): [number, number] => [
    index,
    index + phrase.length,
  ]);
  if (!servedModel) return spans;
  for (let at = text.indexOf(servedModel); at >= 0; at = text.indexOf(servedModel, at + servedModel.length)) {
    spans.push([at, at + servedModel.length]);
  }
  return spans;
}

function wordsOf(text: string, source: PrivateText): Word[] {
  const spans = ownSpans(text, source);
  return Array.from(text.matchAll(WORD), ({ 0: word, index: start }) => {
    const end = start + word.length;
    const spelling = folded(word);
    const isOwn = spans.some(([from, to]) => from <= start && end <= to);
    const isCommon = isOwn || isErrorWord(word) || isOwnNumber(text, start);
    const isQuote = !isCommon && (!source.isComplete || GARBLED.test(word) || source.hasPieceOf(spelling));
    return { start, end, folded: spelling, isOwn, isQuote };
  });
}

/** Any long prompt has "the length of", so three words must have two that mean something. */
function saysSomething(phrase: readonly Word[]): boolean {
  if (phrase.length === PHRASE_WORDS) return true;
  return phrase.length === 3 && phrase.filter((word) => !isFunctionWord(word.folded)).length >= 2;
}

/**
 * Common words are a quote too when they stand as they do in the source. A phrase that says little counts only if it
 * has a quoted word or a figure in it, or is all of a string.
 */
function markPhrases(words: readonly Word[], source: PrivateText): void {
  const telling = new Set(words.filter((word) => word.isQuote || /^\d{3}/.test(word.folded)));
  for (let at = 0; at < words.length; at++) {
    for (let size = 2; size <= PHRASE_WORDS && at + size <= words.length; size++) {
      const phrase = words.slice(at, at + size);
      if (phrase.every(({ isQuote, isOwn }) => isQuote || isOwn)) continue;
      const letters = phrase.map((word) => word.folded).join('');
      const isTelling = saysSomething(phrase) || phrase.some((word) => telling.has(word));
      if (isTelling ? source.has(letters) : source.hasString(letters)) {
        for (const word of phrase) word.isQuote = !word.isOwn;
      } else if (isTelling) break;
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

/** With nothing to compare, there is no telling where a quote ends. Gives where one begins, after a colon. */
function endlessQuoteAt(text: string, source: PrivateText): number | undefined {
  if (source.isComplete) return undefined;
  // What is in quotes or brackets is dealt with as a whole.
  const bare = text.replace(SPAN, (span) => ' '.repeat(span.length));
  const colon = bare.indexOf(': ');
  if (colon < 0) return undefined;
  // A figure is more often a limit, with the explanation still to come.
  return wordsOf(bare, source).find((word) => word.start > colon && word.isQuote && /^\p{L}/u.test(word.folded))?.start;
}

function withoutQuotes(whole: string, source: PrivateText): string {
  const text = whole.slice(0, endlessQuoteAt(whole, source));
  let [kept, from] = ['', 0];
  for (const { 0: span, 1: quote, 2: quoted = '', index } of text.matchAll(SPAN)) {
    const isTag = !quote && tagAt(whole, index) !== undefined;
    if (span.length === 1 && !isTag) continue;
    kept += withoutQuotedWords(text.slice(from, index), source);
    if (isTag) return kept + shapeAfter(kept, whole.slice(index));
    if (!quote) kept += shapeAfter(kept, span);
    else if (source.names.has(quoted) || isCommonName(quoted)) kept += span;
    else kept += quote + shapeAfter(kept, quoted) + quote;
    from = index + span.length;
    if (kept.length >= PREVIEW_LENGTH) return kept;
  }
  kept += withoutQuotedWords(text.slice(from), source);
  return kept + shapeAfter(kept, whole.slice(text.length));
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
    .replace(NESTED, (_, inner: string) => inner.replaceAll('\\"', '"'))
    .replace(NESTED_IN_PYTHON, (_, _quote, inner: string) => inner.replaceAll("\\'", "'"));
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
  const { servedModel } = source;
  const parts = servedModel.length >= LONG_NAME_LENGTH ? plain.split(servedModel) : [plain];
  const masked = parts.map((part) => maskAll(part, secrets)).join(servedModel);
  const kept = withoutQuotes(masked.replace(/\s+/g, ' '), source);
  if (!quote) return cut(kept.trim());
  const [quoted = '', cause] = quote.replace(/^'/, '').split(AFTER_QUOTE);
  // The output could hold the same mark, so only the vocabulary is trusted after it.
  const rest = cause ? `, ${withoutQuotes(maskAll(cause, secrets), new PrivateText(null, null))}` : '';
  return cut(kept + shapeAfter(kept + rest, quoted) + rest);
}

/** IOP quotes the catalog's names, and in these two places a value of the caller's. */
const OWN_QUOTE = /(takes no |nothing under )?"((?:[^"\\]|\\.)*)"/g;

/** An email address, a URL or a long number. A model's name may have `@` and a date, as `claude-opus-4@20250514` does. */
const DATA_IN_NAME = /[\w+]@[\w-]+\.[\w.-]*[a-z]{2}|:\/\/|\d{9}|\d{3}-\d{3,4}-\d{4}/i;

export const isName = (text: string): boolean => /^[\w.:/@+*-]+$/.test(text) && !DATA_IN_NAME.test(text);

/** What may be kept of an error of IOP's own. */
export function ownErrorText(message: string, secrets: readonly string[]): string {
  const shaped = message.replace(OWN_QUOTE, (whole, lead: string | undefined, value: string) =>
    (lead ? isCommonName(value) : isName(value)) ? whole : `${lead ?? ''}"${asRun(value)}"`,
  );
  return cut(maskAll(shaped.slice(0, MAX_READ_LENGTH), secrets));
}
