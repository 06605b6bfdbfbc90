import type { LedgerRecord } from '../../src/protocol/record.ts';
import { recordAt, reported } from '../../test/support/ledger.ts';
import type { Random } from '../traffic/random.ts';

const KEYS = 20;
const PRINCIPALS = 500;
const MODELS = 5;
const PREVIEW = 'Summarise the failing test and propose a fix. '.repeat(4).slice(0, 160);
const BAD_CALL = {
  name: 'edit',
  arguments_length: 90,
  arguments_hash: '0'.repeat(16),
  valid_json: false,
  preview: '{',
};

/**
 * A team's traffic: each of 500 people has one of 20 keys, and each key uses two of five models. One record in ten has
 * a task, one in a hundred fails, and one in a thousand has a bad tool call.
 */
export function teamRecord(place: number, startedMs: number, random: Random): LedgerRecord {
  const person = random.below(PRINCIPALS);
  const key = person % KEYS;
  const model = (key + random.below(2)) % MODELS;
  const [input, output, firstByteMs] = [random.below(8000), random.below(800), 30 + random.below(900)];
  const record = recordAt(startedMs, {
    key: place % 50_000 === 7 ? 'rare' : `key-${key}`,
    team: `team-${key % 4}`,
    model: `model-${model}`,
    provider: `gpu-${model % 3}`,
    outcome: random.below(100) ? 'ok' : 'provider_error',
    timing: { queue_ms: 0, first_byte_ms: firstByteMs, total_ms: firstByteMs + output * 20 },
    metadata: {
      workspace: `workspace-${key % 8}`,
      principal: place % 1000 === 3 ? 'sparse@example.com' : `person-${person}@example.com`,
      task_id: place % 10 ? undefined : `task-${Math.floor(place / 200)}`,
    },
    cost_usd: reported((input + 3 * output) / 1e7),
    preview: { request: PREVIEW, response: PREVIEW },
    tool_calls: random.below(1000) ? [] : [BAD_CALL],
  });
  Object.assign(record.usage, {
    input_tokens: reported(input),
    output_tokens: reported(output),
    total_tokens: reported(input + output),
  });
  return record as LedgerRecord;
}
