import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonDocument } from '../../src/worker/json/document.ts';
import { Redactor } from '../../src/worker/observe/redactor.ts';
import { privateWord, QUOTINGS } from '../support/private-words.ts';

function redactorFor(body) {
  const redactor = new Redactor(true);
  redactor.request({ json: new JsonDocument(Buffer.from(JSON.stringify(body))) });
  return redactor;
}
const kept = (message, prompt, output = '') => redactorFor({ model: 'm', prompt }).providerError(message, output);

/** Recorded from llama-server, Ollama and vLLM, each quoting "Zorblat has quixotitis 홍길동 earns 73519". */
const RECORDED = readFileSync(new URL('../fixtures/engine-errors.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

test.each(RECORDED)('a real error of $engine keeps its first words and no quote (%#)', ({ request, message }) => {
  for (const redactor of [redactorFor(request), new Redactor(true)]) {
    const text = redactor.providerError(message, '');
    expect(text).not.toMatch(/Zorb|has qui|titis|홍|earns|7351/);
    expect(text.slice(0, 14)).toBe(message.slice(0, 14));
  }
});

const TOO_LONG = "This model's maximum context length is 32768 tokens. However, your request has 243019 input tokens.";

test.each([
  ['shares its words', 'The context of this request is the length of your model, at maximum. '.repeat(3000)],
  ['is too large to search', 'x'.repeat(2_000_000)],
])('an error stays readable when the prompt %s', (_, prompt) => {
  expect(kept(TOO_LONG, prompt)).toBe(TOO_LONG);
});

test.each([
  ['rare words of its own', 'Flux capacitor misaligned in shard 7', 'hi', 'Flux capacitor misaligned in shard 7'],
  ['its own language', '余额不足: 我有糖尿病', '医生说我有糖尿病了', '余额不足: «5 han»'],
  ['no phrase of common words', 'Bad text: you will not be long', 'so you will not be long', 'Bad text: «20 latin»'],
  ['no short string of common words', 'Bad text: not now', 'not now', 'Bad text: «7 latin»'],
  ["no figure of the prompt's", 'Bad text: 5000 tokens', 'I own 5000 tokens.', 'Bad text: «11 latin+digits»'],
  ['no number that is an argument', 'Bad value 73519', [{ salary: 73519 }], 'Bad value «5 digits»'],
  ["a field's name", "Unknown field 'salary'", [{ salary: 1 }], "Unknown field 'salary'"],
  ['no garbled text', 'Bad text: Ã©', 'é', 'Bad text: «2 latin»'],
])('an error keeps %s', (_, message, prompt, text) => {
  expect(kept(message, prompt)).toBe(text);
});

test.each([
  ['Failed to parse input at pos 3: Take two pills', 'Failed to parse input at pos 3: «14 latin»'],
  [
    `error parsing tool call: raw='{"city":"Oslo"', err=unexpected end of JSON input`,
    'error parsing tool call: raw={"city":"«4 latin»", unexpected end of JSON input',
  ],
  ['No tool "Oslo" in <think>Take two', 'No tool "«4 latin»" in <think>«8 latin»'],
  [
    '{"detail":[{"type":"missing","loc":["body","n"],"msg":"Field required","input":"Oslo"}]}',
    'body.n: Field required',
  ],
  ['Ollama: {"error":{"code":500,"message":"out of memory","seen":"Oslo"}}', 'Ollama: out of memory'],
])('output that the gateway never saw is shaped: %s', (message, text) => {
  expect(kept(message, 'hi')).toBe(text);
});

test('where the provider holds earlier turns, only the vocabulary stays', () => {
  const redactor = redactorFor({ input: 'hi', previous_response_id: 'resp_1' });
  expect(redactor.providerError('Invalid item: Oslo is not far', '')).toBe('Invalid item: «15 latin»');
});

test('no quoted word is left, however it is spelled and whatever is still at hand', async () => {
  const text = fc.array(privateWord, { minLength: 1, maxLength: 5 }).map((words) => words.join(' '));
  const place = fc.constantFrom('prompt', 'output', 'released prompt', 'long output');
  await fc.assert(
    fc.property(text, fc.constantFrom(...QUOTINGS), place, (quoted, quote, where) => {
      const prompt = { prompt: `Well, ${quoted}.`, 'released prompt': quoted.padEnd(5000) }[where] ?? 'hi';
      const redactor = redactorFor({ prompt });
      redactor.releaseBody();
      const output = { output: quoted, 'long output': null }[where];
      const shown = redactor.providerError(`Cannot handle ${quote(quoted)} in it`, output === undefined ? '' : output);
      expect(shown.replace(/«.*?»/g, '')).toMatch(/^Cannot handle (?:\W|content|b|number|secret)*(?: in it)?$/);
      expect(shown).not.toMatch(/[^\p{ASCII}«»]/u);
    }),
    { seed: 21, numRuns: 2000 },
  );
});

test('any message gives a short, well-formed text', async () => {
  const marks = fc.constantFrom(
    '"',
    "'",
    '{',
    '[',
    ' ',
    '\\u',
    '\\U000fffff',
    '%e2',
    '&#999999;',
    'raw=',
    '<s>',
    '"error":',
  );
  const message = fc.array(fc.oneof(marks, fc.string({ unit: 'binary' })), { maxLength: 200, size: 'max' });
  await fc.assert(
    fc.property(message, (pieces) => {
      const redactor = redactorFor({ prompt: pieces[0] });
      const text = pieces.join('');
      for (const shown of [redactor.providerError(text, ''), redactor.ownError(text), redactor.code(text, '')]) {
        expect(shown.length <= 160 && shown.isWellFormed()).toBe(true);
      }
    }),
    { seed: 22, numRuns: 300 },
  );
});

test.each([
  ['backslashes', '\\'.repeat(125_000)],
  ['accents', '\u0301\u0323'.repeat(60_000)],
  ['percent escapes', '%41'.repeat(85_000)],
  ['strings', Array(60_000).fill('a')],
  ['near misses', 'the a '.repeat(40_000)],
])('an error costs little, though the prompt is all %s', (_, prompt) => {
  const before = process.cpuUsage();
  expect(kept(`Failed: ${'the a of '.repeat(200)}`, prompt)).toMatch(/^Failed: /);
  expect(process.cpuUsage(before).user / 1000).toBeLessThan(2000);
});

test('codes and names stay, unless they carry text', () => {
  const redactor = redactorFor({ prompt: 'I have asthma' });
  const codes = ['stop', 'BadRequestError', 'Bad Request', '429', 'recitation', 'bad_asthma'];
  expect(codes.map((code) => redactor.code(code, ''))).toEqual([...codes.slice(0, -1), 'bad_«6 latin»']);
  const names = ['mcp__files.read', 'find{"q":"asthma"}'];
  expect(names.map((name) => redactor.name(name))).toEqual([names[0], '«4 latin»{"q":"«6 latin»"}']);
});

test.each([
  ['My HIV test result was positive', 'Flagged text: result was positive', 'Flagged text: «19 latin»'],
  ['Is it safe to terminate? I want to abort.', 'Blocked: terminate, abort', 'Blocked: «16 latin»'],
  ['So my account was closed today', 'Bad text: account was closed', 'Bad text: «18 latin»'],
])('common words that tell of a person are shaped: %s', (prompt, message, text) => {
  expect(kept(message, prompt)).toBe(text);
});

test('with nothing to compare, all is shaped from the first unknown word after a colon', () => {
  const message = `Bad text: the result was positive and it is not what we were to 'expect' at all`;
  expect(new Redactor(true).providerError(message, '')).toBe('Bad text: the result was «54 latin»');
});

test.each([
  "model 'qwen3:32b' not found",
  'qwen3:32b does not support tools',
  'Request failed during generation: Server error: CUDA out of memory',
  'EngineCore encountered an issue. See stack trace (above) for the root cause.',
  "The prompt is too long for this model's context length: the input length exceeds the context length",
  'llama runner process has terminated: signal: killed',
  'PermissionDeniedError: [Errno 13] Permission denied',
])('an error keeps its own words, whatever is at hand: %s', (message) => {
  const long = "See the root cause of a model's context length in qwen 3. ".repeat(2500);
  for (const redactor of [redactorFor({ prompt: 'hi' }), redactorFor({ prompt: long }), new Redactor(true)]) {
    redactor.servedModel = 'qwen3:32b';
    expect(redactor.providerError(message, '')).toBe(message);
  }
});

test("a model's long name is not taken for a key", () => {
  const redactor = redactorFor({ prompt: 'hi' });
  redactor.servedModel = 'Qwen/Qwen3-Coder-30B-A3B-Instruct';
  const message = `The model \`${redactor.servedModel}\` does not exist.`;
  expect(redactor.providerError(message, '')).toBe(message);
});

test.each([
  [`Error code: 400 - {'error': {'message': 'No room for Oslo', 'type': 'x'}}`, 'No room for «4 latin»'],
  [`Error code: 400 - {'error': {'code': 1, 'message': "It can't be done"}}`, "It can't be done"],
])('an error that Python printed is unwrapped: %s', (message, text) => {
  expect(kept(message, 'Oslo')).toBe(`Error code: 400 - ${text}`);
});

test('a name with an address or a long number in it is shaped', () => {
  const redactor = new Redactor(true);
  for (const name of ['send_email:jane.doe@example.com', 'get:https://example.com/jane', 'call:010-2345-6789']) {
    expect(redactor.name(name)).toMatch(/^«[^»]*»$/);
  }
  for (const name of ['functions.get_weather:0', 'claude-opus-4@20250514', '@cf/meta/llama-3.1-8b']) {
    expect(redactor.name(name)).toBe(name);
  }
});
