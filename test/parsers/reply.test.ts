import * as fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { ENDPOINTS } from '../../src/worker/apis/endpoints.ts';
import { dialectFor, errorReader, eventStreamReader, jsonReader } from '../../src/worker/apis/readers.ts';
import { ReplyNotes } from '../../src/worker/observe/notes.ts';
import { Redactor } from '../../src/worker/observe/redactor.ts';
import { capture } from '../support/captures.ts';

vi.mock('../../src/worker/ledger/notices.ts', () => ({ traceKey: () => 'key' }));

const READERS = {
  events: (endpoint, notes) => eventStreamReader(notes, dialectFor(endpoint, notes)),
  json: (endpoint, notes) => jsonReader(endpoint, notes, dialectFor(endpoint, notes), () => true),
  error: (_, notes) => errorReader(notes),
};

function read(kind, path, bytes, sizes = [bytes.length]) {
  const endpoint = ENDPOINTS.get(path.replace('/v1/', ''));
  const notes = new ReplyNotes(endpoint, new Redactor('text'));
  const reader = READERS[kind](endpoint, notes);
  for (let at = 0, turn = 0; at < bytes.length; at += sizes[turn++ % sizes.length]) {
    reader.push(Uint8Array.from(bytes.subarray(at, at + sizes[turn % sizes.length])));
  }
  reader.end();
  return { ...notes.summary(), preview: { response: notes.responsePreview() } };
}

test('how a reply is split, and how its lines end, changes nothing in its record', async () => {
  const names = [
    'llama-chat',
    'llama-tool-stream',
    'llama-messages-stream',
    'llama-responses-tool-stream',
    'ollama-v1-embeddings',
  ];
  const sizes = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });
  await fc.assert(
    fc.property(
      fc.constantFrom(...names.map(capture)),
      sizes,
      fc.constantFrom('\n', '\r\n'),
      ({ path, type, body }, cuts, lineEnd) => {
        const kind = type.includes('event-stream') ? 'events' : 'json';
        const whole = read(kind, path, Buffer.from(body));
        expect(whole.usage.input_tokens.source).toBe('provider_reported');
        expect(read(kind, path, Buffer.from(body.replaceAll('\n', lineEnd)), cuts)).toEqual(whole);
      },
    ),
    { seed: 7, numRuns: 150 },
  );
});

test('no reply, however strange, throws or gives a count that is not a count', async () => {
  const words =
    'choices delta message content usage prompt_tokens output_tokens tool_calls function arguments type response item output error timings index call_id status function_call tool_use message_delta content_block_start content_block input';
  const word = fc.constantFrom(...words.split(' '));
  const event = fc.object({
    key: word,
    values: [word, fc.double(), fc.integer(), fc.constant(null)],
    maxDepth: 4,
    maxKeys: 6,
  });
  const frame = fc.oneof(
    event.map((value) => `data: ${JSON.stringify(value)}\n\n`),
    event.map(JSON.stringify),
    fc.string({ unit: 'binary' }),
  );
  const path = fc.constantFrom('chat/completions', 'responses', 'messages', 'embeddings');
  await fc.assert(
    fc.property(
      fc.constantFrom(...Object.keys(READERS)),
      path,
      fc.array(frame, { minLength: 1, maxLength: 4 }),
      (kind, to, frames) => {
        for (const { value } of Object.values(read(kind, to, Buffer.from(frames.join(''))).usage)) {
          expect(value === null || (Number.isInteger(value) && value >= 0)).toBe(true);
        }
      },
    ),
    { seed: 8, numRuns: 1500 },
  );
});
