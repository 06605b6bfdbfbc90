import { decodeText } from '../bytes.ts';
import { JsonDocument } from '../json/document.ts';
import { isCommonName } from './error-vocabulary.ts';
import { isKey } from './landmarks.ts';

/** A larger request is not searched, which bounds the work that an error costs. */
const MAX_SEARCHED_BYTES = 256 * 1024;
/** A word that shares this many letters in a row with the text is a piece of it, or has a piece of it glued on. */
const SHARED_LETTERS = 5;
/** The same for other scripts, whose words are shorter and may have no spaces between them. */
const SHARED_OTHER_LETTERS = 2;
/** How many characters one error's searches may pass over. Past that, all is taken to be found. */
const SEARCH_BUDGET_CHARS = 32 * 1024 * 1024;
const MAX_SHORT_STRING_LENGTH = 48;

/** ASCII letters, digits, letters of any other script, or one other symbol. */
export const WORD = /[A-Za-z]+|\d+|(?:(?![A-Za-z])[\p{L}\p{M}])+|[^\p{ASCII}\s]/gu;

const ESCAPES =
  /\\{1,8}(?:u([\da-f]{4})|U(000[\da-f]{5})|[nrt])|&#(x[\da-f]{1,5}|\d{1,6});|((?:(?:%|\\{1,8}x)[\da-f]{2})+)/gi;

/** Undoes the ways in which JSON, Python, URLs and HTML spell characters. */
export function unescaped(text: string): string {
  return text.replace(ESCAPES, (_, unit?: string, point?: string, entity?: string, bytes?: string) => {
    // A decoder for each %20 of a long text would cost more than all the rest.
    if (bytes?.length === 3 && bytes < '%8') return String.fromCharCode(Number.parseInt(bytes.slice(1), 16));
    if (bytes) return decodeText(Uint8Array.from(bytes.match(/[\da-f]{2}/gi) ?? [], (hex) => Number(`0x${hex}`)));
    const hex = unit ?? point;
    return hex || entity ? String.fromCodePoint(Number(hex ? `0x${hex}` : `0${entity}`)) : ' ';
  });
}

/** Normalizing sorts a letter's accents, in time that grows with the square of their number. */
const PILED_ACCENTS = /[\p{M}\uff9e\uff9f]{16,}/gu;

/** One spelling for every case and form of a word. */
export const folded = (text: string): string =>
  text.replace(PILED_ACCENTS, '').normalize('NFKC').toLowerCase().replaceAll('ς', 'σ');

/** Parts the strings of a request from each other, so that no phrase runs across two. */
const EDGE = '\0';
const BETWEEN_WORDS = /[^\0a-z\d\u0080-\uffff]+/g;

/** The words of a request and of its model's output, for finding out whether an error quotes them. */
export class PrivateText {
  /** The request's field names and its model, which an error may repeat. */
  readonly names = new Set<string>();
  /** The provider's name for the model, which the record has anyway. It may be empty. */
  readonly servedModel: string;
  readonly #strings: string[] = [];
  /** Run together, so that a quote is found however it was spaced or punctuated. */
  readonly #letters: string;
  readonly #shortStrings: Set<string>;
  #budget = SEARCH_BUDGET_CHARS;
  /** False if the provider has text that is not here, so that a word which is not found may still be a quote. */
  isComplete: boolean;

  /** The request and the output are each null if not at hand. */
  constructor(request: JsonDocument | null, output: string | null, servedModel = '') {
    this.servedModel = servedModel;
    this.names.add(servedModel);
    const isSearchable = request !== null && request.bytes.length > 0 && request.bytes.length <= MAX_SEARCHED_BYTES;
    this.isComplete = isSearchable && output !== null;
    if (isSearchable) this.#addRequest(request.value(JsonDocument.ROOT) as Record<string, unknown>);
    const text = unescaped([...this.#strings.splice(0), output ?? ''].join(EDGE));
    this.#letters = folded(text).replace(BETWEEN_WORDS, '');
    this.#shortStrings = new Set(this.#letters.split(EDGE).filter(({ length }) => length <= MAX_SHORT_STRING_LENGTH));
  }

  #addRequest(fields: Record<string, unknown>): void {
    if (fields.previous_response_id || fields.conversation) this.isComplete = false;
    for (const [key, value] of Object.entries(fields)) {
      this.#addKey(key);
      // A number at the top is a setting, such as max_tokens. Deeper down it may be a tool's argument.
      if (key === 'model') this.names.add(String(value));
      else if (typeof value !== 'number') this.#add(value);
    }
  }

  #addKey(key: string): void {
    if (isKey(key)) this.names.add(key);
    else this.#strings.push(key);
  }

  #add(value: unknown): void {
    if (typeof value === 'string' || typeof value === 'number') this.#strings.push(String(value));
    else if (Array.isArray(value)) for (const item of value) this.#add(item);
    else if (typeof value === 'object' && value !== null) {
      for (const [key, member] of Object.entries(value)) {
        this.#addKey(key);
        if (member === 'item_reference') this.isComplete = false;
        const isApiWord = (key === 'type' || key === 'role') && typeof member === 'string' && isCommonName(member);
        if (!isApiWord) this.#add(member);
      }
    }
  }

  // These take folded words, with nothing between them.

  has(letters: string): boolean {
    this.#budget -= this.#letters.length;
    return this.#budget < 0 || this.#letters.includes(letters);
  }

  hasPieceOf(word: string): boolean {
    const size = Math.min(word.length, word.charCodeAt(0) < 0x80 ? SHARED_LETTERS : SHARED_OTHER_LETTERS);
    for (let at = 0; at + size <= word.length; at++) if (this.has(word.slice(at, at + size))) return true;
    return false;
  }

  /** Whether these words are the whole of one string. */
  hasString(letters: string): boolean {
    return this.#shortStrings.has(letters);
  }
}
