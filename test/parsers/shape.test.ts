import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonDocument } from '../../src/worker/json/document.ts';
import { shapeOfRequest } from '../../src/worker/observe/request-shape.ts';
import { Shape, shapeOf, shapeOfArguments } from '../../src/worker/observe/shape.ts';
import { asciiJson, privateWord } from '../support/private-words.ts';

const MARKS = [
  ...['{', '}', '[', ']', '"', "'", ',', ' ', '\n', '\t', '\\', '\\n', '\\u00e9', '<', '>', '|', '`', '/', '😀', 'é'],
  ...['<think>', '</tool_call>', '<|im_end|>', '[INST]', '```', '{"city":', 'true', 'null', '-1.5', 'a few words'],
];
const soup = (piece, maxLength) => fc.array(piece, { maxLength, size: 'max' }).map((pieces) => pieces.join(''));
const marks = fc.constantFrom(...MARKS);
const requestShape = (body, spell = JSON.stringify) => shapeOfRequest(new JsonDocument(Buffer.from(spell(body))));

test.each([
  ['Hello from tiny 한국!', '«19 latin+hangul»'],
  ['I earn 73519', '«12 latin+digits»'],
  ['one\ntwo</think>\n\n<|im_end|>', '«7 latin, 2 lines»</think>\\n\\n<|im_end|>'],
  [
    '{"a": [1, true, null, "xy"],\n  "b": {"c": -2.5e3}}',
    '{"a":[«number»,«bool»,null,"«2 latin»"],"b":{"c":«number»}}',
  ],
  ['Sure:```json\n{"a":1,}', '«5 latin»```json\\n{"a":«number»,}'],
  ["{'a': True, b: 1}", "{'a':«5 latin»,«2 latin»:«number»}"],
  ['{"a":"say "no" now"}', '{"a":"«4 latin»"«2 latin»"«4 latin»"}'],
  ['{"a":"x\ny\\d</tool_call>', '{"a":"«3 latin, 2 lines»\\«1 latin»</tool_call>'],
  ['"{\\"a\\":\\"\\ud55c\\"}"', '"{«8 latin+hangul»"'],
  [`{"a":${' '.repeat(500)}`, '{"a":«500 blank»'],
  ['<｜tool▁call▁begin｜>[TOOL_CALLS]<function=get_time>', '<｜tool▁call▁begin｜>[TOOL_CALLS]<function=get_time>'],
])('%j has the shape %s', (text, shape) => {
  expect(shapeOf(text)).toBe(shape);
});

test.each([
  ['a key outside JSON', 'She said "cancer": twice', '«24 latin»'],
  ['a key in an array', '["cancer": 1]', '["«6 latin»":«number»]'],
  ['a value dressed as a key', '{"a": "cancer": 1}', '{"a":"«6 latin»":«number»}'],
  ['a name or a phrase as a key', '{"Alice":1,"has flu":2}', '{"«5 latin»":«number»,"«7 latin»":«number»}'],
  ['an id as a key', '{"p9001022":null}', '{"«8 latin+digits»":null}'],
  ['an unknown tag', 'a <cancer> [CANCER]', '«19 latin»'],
  ['an unknown special token', '<|cancer|><parameter=Alice>', '<|?|><parameter=?>'],
])('%s is not repeated', (_, text, shape) => {
  expect(shapeOf(text)).toBe(shape);
});

test('no word is left, whatever punctuation stands around it', async () => {
  await fc.assert(
    fc.property(privateWord, fc.array(soup(fc.oneof(marks, fc.constant(':')), 6), { minLength: 2 }), (word, gaps) => {
      const shape = shapeOf(gaps.join(word));
      expect(shape).not.toContain(word.slice(0, 4));
      expect(shape).not.toContain(word.slice(-4));
    }),
    { seed: 11, numRuns: 3000 },
  );
});

test('any text has a short, well-formed shape, which does not depend on how it was split', async () => {
  const text = soup(fc.oneof(marks, fc.string({ unit: 'binary', maxLength: 8 })), 900);
  await fc.assert(
    fc.property(text, fc.integer({ min: 1, max: 700 }), (whole, size) => {
      const shape = new Shape();
      for (let at = 0; at < whole.length; at += size) shape.add(whole.slice(at, at + size));
      const shown = shape.finish();
      expect(shown).toBe(shapeOf(whole));
      expect(shown.length <= 160 && shown.isWellFormed()).toBe(true);
    }),
    { seed: 12, numRuns: 200 },
  );
});

test('the shape of valid JSON is that JSON with its values replaced', async () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, fc.integer(), fc.boolean(), privateWord, tie('list'), tie('object')),
    list: fc.array(tie('value'), { maxLength: 3 }),
    object: fc.dictionary(fc.constantFrom('a', 'file_path', 'x2'), tie('value')),
  }));
  const blanked = (_, leaf) => (typeof leaf === 'object' ? leaf : typeof leaf === 'string' ? '0' : 0);
  await fc.assert(
    fc.property(value, fc.constantFrom(0, 2), (inner, indent) => {
      const shape = shapeOf(JSON.stringify({ inner }, null, indent), '', 10_000);
      expect(shape.replace(/«.*?»/g, '0')).toBe(JSON.stringify({ inner }, blanked));
    }),
    { seed: 13, numRuns: 500 },
  );
});

test("a prompt's shape is the same whether it is read from bytes or decoded", async () => {
  const text = soup(fc.oneof(marks, privateWord, fc.string({ unit: 'grapheme', maxLength: 2 })), 5);
  await fc.assert(
    fc.property(text, fc.constantFrom(JSON.stringify, asciiJson), (input, spell) => {
      expect(requestShape({ input }, spell)).toBe(`input ${shapeOf(input, '', 154)}`);
    }),
    { seed: 14, numRuns: 5000 },
  );
});

test('any request has a short shape with none of its words', async () => {
  const type = fc.oneof(privateWord, fc.constantFrom('text', 'redacted_thinking', 'custom_tool_call_output'));
  const text = soup(fc.oneof(marks, privateWord), 200);
  const content = fc.oneof(text, fc.constant(null), fc.array(fc.record({ type, text }), { maxLength: 3 }));
  const role = fc.oneof(privateWord, fc.constantFrom('user', 'assistant'));
  const turn = fc.record({ role, type, content, tool_calls: fc.constant([{}]) }, { requiredKeys: [] });
  const body = fc.record({
    messages: fc.array(turn, { minLength: 1 }),
    system: text,
    tools: fc.array(fc.constant({})),
  });
  await fc.assert(
    fc.property(body, (request) => {
      const shape = requestShape(request);
      expect(shape.length).toBeLessThanOrEqual(160);
      expect(shape).not.toMatch(/Zq|[^\p{ASCII}«»]|\d{7}/u);
    }),
    { seed: 15, numRuns: 150 },
  );
});

test.each([12, 2000])('a stray tag shows between %i objects on either side', (count) => {
  for (const item of ['{"a":"b"} ', '<tool_call>{"a":"b"}</tool_call>']) {
    const shape = shapeOf(`${item.repeat(count)}</think>${item.repeat(count)}`);
    expect(shape).toContain('</think>');
    expect(shape.length).toBeLessThanOrEqual(160);
  }
});

test.each([
  ['{"id":3', '{"id":«number»,{'],
  ['{"id":True}', '{"id":«1 latin»'],
  ['{"id":3,}', '{"id":«number»,}'],
  ['{"id":"a\\d"}', '{"id":"«1 latin»\\'],
  ['</think>', '},</think>'],
])('long arguments with %s in their middle are shown up to the fault', (broken, end) => {
  const rows = Array(20).fill('{"id":1}').join();
  const [shown, place] = shapeOfArguments(`{"rows":[${rows},${broken},${rows}]}`).split('... breaks at ');
  expect(shown.slice(-end.length)).toBe(end);
  expect(place).toMatch(/^1\d\d of 3\d\d$/);
});

test('valid arguments are never said to break', async () => {
  await fc.assert(
    fc.property(fc.array(fc.jsonValue(), { minLength: 30 }), fc.constantFrom(0, 2), (rows, indent) => {
      const text = JSON.stringify({ rows }, null, indent);
      expect(shapeOfArguments(text)).toBe(shapeOf(text));
    }),
    { seed: 16, numRuns: 100 },
  );
});
