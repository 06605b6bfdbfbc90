import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readMultipart } from '../../src/worker/apis/envelope/multipart.ts';
import { splice } from '../../src/worker/bytes.ts';
import { GatewayError } from '../../src/worker/errors.ts';

const TYPE = 'multipart/form-data; boundary=XyZ';
const part = (disposition, content) =>
  Buffer.concat([
    Buffer.from(`--XyZ\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n`),
    Buffer.from(content),
    Buffer.from('\r\n'),
  ]);
const form = (...parts) => Buffer.concat([...parts, Buffer.from('--XyZ--\r\n')]);
const parsed = (bytes) => new Response(bytes, { headers: { 'content-type': TYPE } }).formData();

const content = fc.oneof(fc.uint8Array({ maxLength: 60 }), fc.constantFrom('\r\n', '--Xy', '\r\n\r\n', 'name="model"'));
const others = fc.array(
  fc
    .tuple(
      fc.constantFrom('name="file"; filename="model"', 'name="prompt"', 'name="image[]"; filename="한.png"'),
      content,
    )
    .map(([disposition, bytes]) => part(disposition, bytes)),
  { maxLength: 3 },
);

test('only the model part changes, wherever it is', async () => {
  await fc.assert(
    fc.property(others, others, (before, after) => {
      const withModel = (name) => form(...before, part('name="model"', name), ...after);
      const envelope = readMultipart(withModel('whisper'), TYPE);
      expect(envelope.model).toBe('whisper');
      expect(Buffer.concat(splice(envelope.bytes, [envelope.rename('large-v3')]))).toEqual(withModel('large-v3'));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('a damaged form is refused, or has the one model that another parser finds in it', async () => {
  const insertion = fc.constantFrom(
    '',
    '\n',
    '\r\n',
    '--XyZ',
    '"',
    ';',
    ' ',
    '--',
    part('name="model"', 'other').toString(),
  );
  await fc.assert(
    fc.asyncProperty(others, fc.nat(), fc.nat(3), insertion, async (parts, at, removed, added) => {
      const whole = form(...parts, part('name="model"', 'whisper'));
      const cut = at % whole.length;
      const bytes = Buffer.concat([whole.subarray(0, cut), Buffer.from(added), whole.subarray(cut + removed)]);
      let model;
      try {
        ({ model } = readMultipart(bytes, TYPE));
      } catch (error) {
        expect(error).toBeInstanceOf(GatewayError);
        return;
      }
      const theirs = await parsed(bytes).catch(() => undefined);
      if (theirs) expect(theirs.getAll('model')).toEqual([model]);
    }),
    { seed: 2, numRuns: 1500 },
  );
});

test.each([
  ['twice', part('name="model"', 'b')],
  ['in another case', part('name="Model"', 'b')],
  ['unquoted', part('name=model', 'b')],
  ['as an extended parameter', part('name="x"; name*=utf-8\'\'model', 'b')],
  ['as a second name', part('name="x"; name="model"', 'b')],
  ['with an escape', part('name="mo\\del"', 'b')],
  ['after a bare line feed', part('name="x"', 'y\n--XyZ\nContent-Disposition: form-data; name="model"\n\nb')],
])('a model given %s is refused', (_, second) => {
  expect(() => readMultipart(form(part('name="model"', 'a'), second), TYPE)).toThrow(GatewayError);
});
