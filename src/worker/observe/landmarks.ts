// The only parts of a text that a shape repeats: template tags and JSON keys. Whatever is added here is stored.

/** No landmark is longer than this, so a reader that has this much ahead of it sees each one whole. */
export const MAX_LANDMARK_LENGTH = 96;

/** The words that chat templates make their tags of. A tag with any other word in it is prose. */
const TAG_WORDS = new Set(
  `action analysis answer arg args argument arguments assistant audio begin bos box call calls channel code commentary
  constrain content end endofprompt endoftext eom eos eot fim final function functions header id im image inst invoke
  key message middle minimax model name observation of output outputs pad parameter plugin prefix python reasoning
  response responses result results return s scratchpad section seed sentence sep start suffix sys system tag text
  think thinking thought tool tools turn unk use user value vision`.split(/\s+/),
);

const NAME = '[A-Za-z_:▁]{1,32}';
const TAG = new RegExp(
  [
    `<[|｜]?/?(${NAME})[|｜]?>`,
    String.raw`\[/?([A-Z_]{3,32})\]`,
    // Qwen3-Coder and Claude spell a tool call's name and keys inside their tags.
    '<(?:function|parameter|invoke)(?:=| name=")([^"<> ]{1,32})"?>',
    '```(?:json|xml|tool_code|tool_call)?',
  ].join('|'),
  'y',
);

/** As a program would name a field. Names of people begin with a capital, and ids and secrets have more digits. */
const KEY = /^[a-z_$][A-Za-z_]{0,31}(?:\d{1,2}[A-Za-z_]{0,12})?$/;
const QUOTED_KEY = /(["'])([\w$]{1,32})\1 {0,4}:/y;

export const isKey = (text: string): boolean => KEY.test(text);

/** How many characters of the text a landmark takes, and what is shown for them. */
export interface Landmark {
  length: number;
  shown: string;
}

export function tagAt(text: string, at: number): Landmark | undefined {
  TAG.lastIndex = at;
  const match = TAG.exec(text);
  if (!match) return undefined;
  const [tag, name = match[2], , key] = match;
  const { length } = tag;
  if (key !== undefined) return { length, shown: isKey(key) ? tag : `${/^<[a-z]+/.exec(tag)?.[0]}=?>` };
  const words = name?.toLowerCase().split(/[_:▁]/) ?? [];
  if (words.every((word) => TAG_WORDS.has(word))) return { length, shown: tag };
  return /^<[|｜]/.test(tag) ? { length, shown: '<|?|>' } : undefined;
}

/** Where an object's key is due: the key with its quotes and its colon. */
export function keyAt(text: string, at: number): Landmark | undefined {
  QUOTED_KEY.lastIndex = at;
  const match = QUOTED_KEY.exec(text);
  if (!match || !isKey(match[2] as string)) return undefined;
  return { length: match[0].length, shown: `${match[1]}${match[2]}${match[1]}:` };
}
