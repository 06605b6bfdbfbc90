import { estimateTokenCount } from 'tokenx';
import { decodeText } from '../bytes.ts';
import type { JsonDocument, JsonNode } from '../json/document.ts';
import { SAMPLE_WINDOW_LENGTH } from './estimate.ts';
import { PREVIEW_SOURCE_LENGTH } from './redact.ts';

const CONVERSATION_FIELDS = ['messages', 'input', 'prompt', 'query', 'text_1'];
const PROMPT_FIELDS = [...CONVERSATION_FIELDS, 'system', 'instructions', 'tools', 'suffix', 'documents', 'text_2'];
const SAMPLE_BYTES = 4096;
const MEDIA_PROBE_LENGTH = 200;
const MEDIA = /^(data:[^,]{0,100};base64,|(?=.*[A-Z])(?=.*[a-z\d/]|A+$)[\w+/=\n-]+$)/;

/** The turns of a conversation, or the one input of a simpler call. */
export function turnsOf(json: JsonDocument): JsonNode[] {
  for (const name of CONVERSATION_FIELDS) {
    const node = json.field(name);
    if (node !== undefined) return json.isString(node) ? [node] : json.elements(node);
  }
  return [];
}

/** The strings that are a turn's own words, whether its content is one string or a list of parts. */
export function textsOf(json: JsonDocument, turn: JsonNode): JsonNode[] {
  if (json.isString(turn)) return [turn];
  const content = json.member(turn, 'content') ?? json.member(turn, 'text');
  if (content !== undefined && json.isString(content)) return [content];
  return json
    .elements(content)
    .map((part) => json.member(part, 'text'))
    .filter((text): text is JsonNode => json.isString(text));
}

/** The start of the last thing that the user said, or else of the last turn that has words. Not yet redacted. */
export function lastWords(json: JsonDocument): string | undefined {
  let fallback: JsonNode | undefined;
  for (const turn of turnsOf(json).reverse()) {
    const text = textsOf(json, turn).at(-1);
    if (text !== undefined && json.is(json.member(turn, 'role'), 'user'))
      return json.string(text, PREVIEW_SOURCE_LENGTH);
    fallback ??= text;
  }
  return json.string(fallback, PREVIEW_SOURCE_LENGTH);
}

function isMedia(json: JsonDocument, node: JsonNode): boolean {
  if (json.end(node) - json.start(node) < MEDIA_PROBE_LENGTH) return false;
  // Prose and code show a space at once, which spares decoding them.
  if (json.bytes.subarray(json.start(node), json.start(node) + MEDIA_PROBE_LENGTH).includes(0x20)) return false;
  return MEDIA.test(json.string(node, MEDIA_PROBE_LENGTH) as string);
}

/** Keys count too: they stand in for the few tokens that a chat template adds to each turn. */
function promptStrings(json: JsonDocument): JsonNode[] {
  const strings: JsonNode[] = [];
  for (const name of PROMPT_FIELDS) {
    const field = json.field(name);
    if (field === undefined) continue;
    for (let node = field; node < json.after(field); node = json.next(node)) {
      if (json.isString(node) && !isMedia(json, node)) strings.push(node);
    }
  }
  return strings;
}

interface Sample {
  /** Evenly spaced windows of the prompt's strings, still spelled as in JSON. */
  bytes: Uint8Array;
  scale: number;
  tokenIds: number;
}

function takeSample(json: JsonDocument): Sample {
  const strings = promptStrings(json);
  // Each string is taken with its closing quote, which becomes the space between it and the next.
  const total = strings.reduce((sum, node) => sum + json.end(node) - json.start(node) - 1, 0);
  const stride = Math.ceil(Math.max(1, total / SAMPLE_BYTES) * SAMPLE_WINDOW_LENGTH);
  const bytes = new Uint8Array(Math.min(total, SAMPLE_BYTES));
  let [taken, position] = [0, 0];
  for (const node of strings) {
    const end = json.end(node);
    for (let at = json.start(node) + 1; at < end; ) {
      const phase = position % stride;
      const step = phase < SAMPLE_WINDOW_LENGTH ? 1 : Math.min(stride - phase, end - at);
      if (phase < SAMPLE_WINDOW_LENGTH) bytes[taken++] = at === end - 1 ? 0x20 : (json.bytes[at] as number);
      at += step;
      position += step;
    }
  }
  return { bytes: bytes.subarray(0, taken), scale: taken ? total / taken : 0, tokenIds: total ? 0 : json.bareValues };
}

/** A window may begin or end inside an escape or a character, so this cannot be JSON.parse. */
function unescaped(sample: Uint8Array): string {
  return decodeText(sample)
    .replaceAll('\uFFFD', '')
    .replace(/\\(u[0-9a-fA-F]{4}|["\\/bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));
}

/** A prompt's estimated tokens. Most providers report the real count, so the work is put off until it is needed. */
export class PromptEstimate {
  #source: JsonDocument | Sample | number;

  constructor(json: JsonDocument) {
    this.#source = json;
  }

  /** Lets go of a large body, so that a long reply does not keep it in memory. */
  releaseBody(): void {
    const source = this.#source;
    if (typeof source === 'object' && !('scale' in source) && source.bytes.length > SAMPLE_BYTES) {
      this.#source = takeSample(source);
    }
  }

  tokens(): number {
    if (typeof this.#source !== 'number') {
      const { bytes, scale, tokenIds } = 'scale' in this.#source ? this.#source : takeSample(this.#source);
      this.#source = Math.round(estimateTokenCount(unescaped(bytes)) * scale) + tokenIds;
    }
    return this.#source;
  }
}
