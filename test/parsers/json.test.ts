import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ENDPOINTS } from '../../src/worker/apis/endpoints.ts';
import { readEnvelope } from '../../src/worker/apis/envelope/envelope.ts';
import { splice } from '../../src/worker/bytes.ts';
import { GatewayError } from '../../src/worker/errors.ts';
import { JsonDocument } from '../../src/worker/json/document.ts';
import { insertionEdits } from '../../src/worker/json/insert.ts';
import { jsonObject, jsonString, jsonValue, memberOf, spelled } from '../support/json-spelling.ts';

const runs = (numRuns) => ({ seed: 20270102, numRuns });
const envelopeOf = (text) => readEnvelope(Buffer.from(text), new Headers(), '', ENDPOINTS.get('chat/completions'));
const otherMembers = fc.array(
  memberOf(
    jsonString.filter((key) => JSON.parse(key).toLowerCase() !== 'model'),
    jsonValue,
  ),
  { maxLength: 3 },
);

test('every member of any object, however spelled, reads as JSON.parse reads it', async () => {
  const agrees = (json, node, expected) => {
    expect(json.value(node)).toEqual(expected);
    if (typeof expected === 'string') {
      for (const length of [3, 1000]) expect(json.string(node, length)).toBe(expected.slice(0, length));
    }
    if (!json.isObject(node)) return;
    expect(new Set(json.keys(node).map((key) => json.value(key)))).toEqual(new Set(Object.keys(expected)));
    for (const [key, value] of Object.entries(expected)) agrees(json, json.member(node, key), value);
  };
  await fc.assert(
    fc.property(jsonObject, (text) => agrees(new JsonDocument(Buffer.from(text)), JsonDocument.ROOT, JSON.parse(text))),
    runs(500),
  );
});

test('damaged JSON is refused exactly when JSON.parse refuses it', async () => {
  const junk = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('"\\,:{}[]0-.eu \n')));
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(junk, { maxLength: 2 })), {
    minLength: 1,
    maxLength: 2,
  });
  const accepts = (read) => {
    try {
      return read();
    } catch (error) {
      if (error instanceof SyntaxError || error instanceof GatewayError) return false;
      throw error;
    }
  };
  await fc.assert(
    fc.property(jsonObject, damage, (text, changes) => {
      const list = [...Buffer.from(text)];
      for (const [at, removed, added] of changes) list.splice(at % (list.length + 1), removed, ...added);
      const bytes = Buffer.from(list);
      const parses = accepts(() => JSON.stringify(JSON.parse(bytes.toString())).startsWith('{'));
      expect(accepts(() => Boolean(new JsonDocument(bytes)))).toBe(parses);
    }),
    runs(3000),
  );
});

test('renaming the model changes no other byte', async () => {
  await fc.assert(
    fc.property(
      otherMembers,
      spelled('model'),
      spelled('qwen/3'),
      otherMembers,
      fc.string(),
      (before, key, value, after, name) => {
        const body = (model) => `{${[...before, ` ${key} :\n${model} `, ...after].join(',')}}`;
        const envelope = envelopeOf(body(value));
        expect(envelope.model).toBe('qwen/3');
        expect(Buffer.concat(splice(envelope.bytes, [envelope.rename(name)])).toString()).toBe(
          body(JSON.stringify(name)),
        );
      },
    ),
    runs(300),
  );
});

test('a second spelling of model is refused', async () => {
  const second = fc.constantFrom('model', 'Model', 'MODEL', 'modeL').chain(spelled);
  await fc.assert(
    fc.property(spelled('model'), otherMembers, second, (first, between, again) => {
      const body = `{${[`${first}:"a"`, ...between, `${again}:"b"`].join(',')}}`;
      expect(() => envelopeOf(body)).toThrow(expect.objectContaining({ code: 'ambiguous_model' }));
    }),
    runs(200),
  );
});

test('insertions add their fields and keep every byte that was there', async () => {
  await fc.assert(
    fc.property(otherMembers, jsonObject, (members, nested) => {
      const text = `{${[...members, `"§nested":${nested}`].join(',')}}`;
      const json = new JsonDocument(Buffer.from(text));
      const edits = insertionEdits(json, [
        { path: ['§top'], value: [1] },
        { path: ['§nested', '§a'], value: false },
        { path: ['§new', 'x'], value: 1 },
        { path: ['§new', 'y'], value: 2 },
      ]);
      const before = JSON.parse(text);
      expect(edits.every(({ start, end }) => start === end)).toBe(true);
      expect(JSON.parse(Buffer.concat(splice(json.bytes, edits)).toString())).toEqual({
        ...before,
        '§top': [1],
        '§nested': { ...before['§nested'], '§a': false },
        '§new': { x: 1, y: 2 },
      });
    }),
    runs(200),
  );
});
