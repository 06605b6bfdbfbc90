import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { send, until } from '../support/http.ts';
import { codeOf, startRig } from '../support/ledger.ts';
import { addSecondWorker, secondWorkerUrl } from '../support/second-worker.ts';

let rig;
let otherUrl;

beforeAll(async () => {
  rig = await startRig({ customize: addSecondWorker });
  otherUrl = await secondWorkerUrl(rig);
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

const headersFor = (key) => ({ authorization: `Bearer ${key}` });
const askOther = (key, model = 'm') =>
  send(`${otherUrl}/v1/chat/completions`, { body: { model, messages: [] }, headers: headersFor(key) });
const askEither = (key, turn) => (turn % 2 ? askOther(key) : rig.ask(key));
const update = (name, body) => rig.admin.call('updateKey', { params: { name }, body });

/** A key that the second Worker remembers. */
async function warmKey(name, settings, model) {
  const key = await rig.newKey(name, settings);
  await rig.recordOf(await askOther(key, model));
  rig.provider.reset();
  return key;
}

test.each([
  ['rpm', { rpm: 3 }, 3],
  ['concurrency', { concurrency: 3 }, 3],
  ['tpm', { tpm: 5000 }, 2],
  ['budget', { budget_tokens: 5000 }, 2],
])('the %s limit is one limit for both', async (name, settings, served) => {
  const key = await rig.newKey(name, settings);
  const release = rig.hold();
  const statuses = [];
  const replies = Array.from({ length: 12 }, async (_, turn) => statuses.push((await askEither(key, turn)).status));
  await until('the refusals', () => statuses.length === 12 - served);
  release();
  await Promise.all(replies);
  expect(statuses).toEqual([...Array(12 - served).fill(429), ...Array(served).fill(200)]);
});

test('a key revoked through one gets no further reply from the other', async () => {
  const [key, lister, mistaken] = [await warmKey('revoked'), await warmKey('lister'), await warmKey('mistaken')];
  for (const name of ['revoked', 'lister', 'mistaken']) await rig.admin.call('revokeKey', { params: { name } });
  const first = await askOther(key);
  expect([codeOf(first), codeOf(await askOther(key))]).toEqual(['401 invalid_api_key', '401 invalid_api_key']);
  expect((await send(`${otherUrl}/v1/models`, { method: 'GET', headers: headersFor(lister) })).status).toBe(401);
  expect((await askOther(mistaken, 'no-such-model')).status).toBe(401);

  // The first call was already on its way to the provider, so it alone is on record.
  expect(await rig.recordOf(first)).toMatchObject({ key: 'revoked', status: 401, outcome: 'rejected' });
  expect(await rig.list({ key: 'revoked' })).toHaveLength(2);
  expect(await rig.list({ key: 'mistaken' })).toHaveLength(1);
});

test('a model granted or withdrawn through one holds at once in the other', async () => {
  const key = await warmKey('granted', { models: ['free'] }, 'free');
  await update('granted', { models: ['m'] });
  expect(codeOf(await askOther(key, 'm'))).toBe('200');
  await update('granted', { models: ['free'] });
  expect(codeOf(await askOther(key, 'm'))).toBe('404 model_not_found');
});

test('a limit or a team set through one holds at once in the other', async () => {
  const key = await warmKey('tightened');
  await update('tightened', { budget_tokens: 10, team: 'new' });
  const refused = await askOther(key);
  expect(codeOf(refused)).toBe('429 insufficient_quota');
  expect((await rig.recordOf(refused)).team).toBe('new');
});
