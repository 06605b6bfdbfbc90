import { type Random, seeded } from './random.ts';

const ENGLISH = (
  'the a of to and in that is for with on this we model request server reply token cache budget team answer ' +
  'question because should measure between quickly report number change before after without every'
).split(' ');
const KOREAN =
  '모델 요청을 서버가 응답은 빠르게 처리합니다 그리고 사용자의 질문에 대한 결과를 확인해 주세요 오늘 예산'.split(' ');

/** Makes text of about this many UTF-8 bytes; the same seed gives the same text. */
export type TextMaker = (bytes: number, seed?: string) => string;

function maker(piece: (random: Random) => string): TextMaker {
  return (bytes, seed = '') => {
    const random = seeded(seed);
    const pieces: string[] = [];
    for (let made = 0; made < bytes; made += Buffer.byteLength(pieces.at(-1) ?? '')) pieces.push(piece(random));
    return pieces.join('');
  };
}

export const english: TextMaker = maker((random) => `${random.pick(ENGLISH)} `);

export const korean: TextMaker = maker((random) => `${random.pick(KOREAN)} `);

export const code: TextMaker = maker((random) => {
  const [a, b, c] = [random.pick(ENGLISH), random.pick(ENGLISH), random.pick(ENGLISH)];
  return random.pick([
    `export function ${a}_${b}(${c}: string, limit = ${random.below(999)}): Result {\n`,
    `  const ${a} = await ${b}.get("${c}", { retries: ${random.below(9)} });\n`,
    `  if (!${a}) throw new Error("no ${b} for " + ${c});\n`,
    `  // ${a} ${b} ${c}, so keep it short\n`,
    `  return ${a}.map((${b}) => ${b}.${c}[${random.below(9)}]);\n}\n\n`,
  ]);
});

/** Code in which about one character in three needs an escape in JSON. */
export const escapeHeavy: TextMaker = maker((random) => {
  const word = random.pick(ENGLISH);
  return random.pick([`\t"C:\\\\${word}\\\\",\r\n`, `\t\t{\\"${word}\\": \\"\\"}\n`, `/\\b"\\s*${word}\\d+"/\n`]);
});

/** A reply's text, a token at a time. */
export function tokens(count: number): string[] {
  const random = seeded('tokens');
  return Array.from({ length: count }, () => ` ${random.pick(ENGLISH)}`);
}
