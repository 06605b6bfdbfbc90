import type { JsonDocument } from '../json/document.ts';

const CHOICE_FIELDS = ['n', 'n_cmpl'];

/** How many replies one request asks for. Engines number them prompt by prompt. */
export interface FanOut {
  /** The bytes that each prompt of a list takes up; empty for a single prompt. */
  readonly promptSizes: readonly number[];
  readonly choicesPerPrompt: number;
}

export const ONE_REPLY: FanOut = { promptSizes: [], choicesPerPrompt: 1 };

/** What the caller set, or else the catalog. Engines that are written in Python read "4" as 4. */
export function numberIn(json: JsonDocument, name: string, defaults?: Record<string, unknown>): number | undefined {
  const node = json.field(name);
  const given = node === undefined ? defaults?.[name] : (json.number(node) ?? json.string(node, 32));
  const value = typeof given === 'string' ? Number(given.replaceAll('_', '')) : given;
  return typeof value === 'number' && !Number.isNaN(value) ? Math.ceil(value) : undefined;
}

export function fanOutOf(json: JsonDocument, defaults?: Record<string, unknown>): FanOut {
  const prompts = json.elements(json.field('prompt'));
  const choicesPerPrompt = Math.max(1, ...CHOICE_FIELDS.map((name) => numberIn(json, name, defaults) ?? 1));
  if (prompts.length < 2 && choicesPerPrompt === 1) return ONE_REPLY;
  const promptSizes = prompts.length < 2 ? [] : prompts.map((node) => json.end(node) - json.start(node) - 2);
  return { promptSizes, choicesPerPrompt };
}

export const repliesIn = ({ promptSizes, choicesPerPrompt }: FanOut): number =>
  Math.max(1, promptSizes.length) * choicesPerPrompt;
