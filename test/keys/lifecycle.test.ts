import { createHash } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { codeOf, HOUR, startRig } from '../support/ledger.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const change = (call, name, body) => rig.admin.call(call, { params: { name }, body });
const answer = async (key) => codeOf(await rig.ask(key));

test('a key works in either header, and only its hash and last characters are kept', async () => {
  const key = await rig.newKey('팀 a+b@c', { team: 'ml' });
  const url = `${rig.url}/v1/chat/completions`;
  const reply = await send(url, { body: { model: 'm', messages: [] }, headers: { 'x-api-key': key } });
  expect(await rig.recordOf(reply)).toMatchObject({ key: '팀 a+b@c', team: 'ml', outcome: 'ok' });
  expect(await change('updateKey', '팀 a+b@c', {})).toMatchObject({ hint: key.slice(-4), team: 'ml', rpm: null });
  const stored = JSON.stringify(await rig.query('SELECT * FROM keys JOIN secrets ON key_id = keys.id'));
  expect(stored).toContain(sha256(key));
  expect(stored).not.toContain(key.slice(4, 20));
});

test('a missing or unknown key is refused, reaches no provider and leaves no record', async () => {
  const before = (await rig.list()).length;
  expect(await answer('iop_unknown')).toBe('401 invalid_api_key');
  expect(codeOf(await send(`${rig.url}/v1/chat/completions`, { body: { model: 'm' } }))).toBe('401 invalid_api_key');
  expect(rig.provider.seen).toEqual([]);
  expect(await rig.list()).toHaveLength(before);
});

test('a name in use is refused; after revocation it starts afresh', async () => {
  const old = await rig.newKey('reused', { budget_tokens: 1 });
  await rig.ask(old);
  await expect(rig.newKey('reused')).rejects.toMatchObject({ status: 409 });
  expect((await change('revokeKey', 'reused')).revoked_at).not.toBeNull();
  await expect(change('revokeKey', 'reused')).rejects.toMatchObject({ status: 404 });
  const fresh = await rig.newKey('reused', { budget_tokens: 1 });
  expect([await answer(old), await answer(fresh)]).toEqual(['401 invalid_api_key', '200']);
});

test('an update changes only what it names, and null lifts a setting', async () => {
  const key = await rig.newKey('updated', { team: 'a', models: ['free'] });
  expect(await answer(key)).toBe('404 model_not_found');
  expect(await change('updateKey', 'updated', { models: null })).toMatchObject({ team: 'a', models: null });
  expect(await answer(key)).toBe('200');
});

test('a key stops at its expiry, and works again when that is put off', async () => {
  const key = await rig.newKey('expiring', { expires_at: new Date(rig.now() + HOUR).toISOString() });
  expect(await answer(key)).toBe('200');
  await rig.advance(HOUR);
  expect(await answer(key)).toBe('401 invalid_api_key');
  await change('updateKey', 'expiring', { expires_at: null });
  expect(await answer(key)).toBe('200');
});

test('after rotation the old secret works for the grace period, against the same budget', async () => {
  const first = await rig.newKey('rotated');
  const second = (await change('rotateKey', 'rotated', { grace_s: 3600 })).key;
  const third = (await change('rotateKey', 'rotated', { grace_s: 3 * 3600 })).key;
  const all = () => Promise.all([first, second, third].map(async (key) => (await rig.ask(key)).status));
  expect(await all()).toEqual([200, 200, 200]);
  await expect.poll(() => rig.keyInfo('rotated')).toMatchObject({ spent_tokens: 30, hint: third.slice(-4) });
  await rig.advance(HOUR);
  expect(await all()).toEqual([401, 200, 200]);
  await change('rotateKey', 'rotated', { grace_s: 0 });
  expect(await all()).toEqual([401, 401, 401]);
});

test('keys are imported by hash, all or none, and importing again changes nothing', async () => {
  const keys = ['one', 'two'].map((name) => ({ name, sha256: sha256(`sk-${name}`).toUpperCase(), team: 'old' }));
  const load = (list) => rig.admin.call('importKeys', { body: { keys: list } });
  expect(await answer('sk-one')).toBe('401 invalid_api_key');
  await expect(load([...keys, { name: 'test', sha256: sha256('x') }])).rejects.toThrow('"test"');
  await expect(load([...keys, { name: 'three', sha256: sha256('sk-one') }])).rejects.toThrow('"three"');
  expect(await rig.keyInfo('one')).toBeUndefined();
  expect(await load(keys)).toEqual({ imported: 2, unchanged: 0 });
  expect(await load(keys)).toEqual({ imported: 0, unchanged: 2 });
  expect(await answer('sk-one')).toBe('200');
  await change('revokeKey', 'one');
  await expect(load(keys)).rejects.toThrow('revoked');
});

test('last use is the start of the latest request, ended or not', async () => {
  const key = await rig.newKey('used');
  expect((await rig.keyInfo('used')).last_used_at).toBeNull();
  const release = rig.hold();
  const reply = rig.ask(key);
  await expect.poll(() => rig.keyInfo('used')).toMatchObject({ running: 1 });
  const during = (await rig.keyInfo('used')).last_used_at;
  release();
  const { started_at } = await rig.recordOf(await reply);
  expect([during, (await rig.keyInfo('used')).last_used_at]).toEqual([started_at, started_at]);
});

test('a flood of unknown keys costs the ledger few calls, and a key made during it works', async () => {
  const known = await rig.newKey('known');
  await rig.ask(known);
  const before = (await rig.state()).calls.identify;
  const flood = Array.from({ length: 100 }, async (_, caller) => {
    const statuses = [];
    for (let i = 0; i < 4; i++) statuses.push((await rig.ask(`guess-${caller}-${i}`)).status);
    return statuses;
  });
  expect([await answer(known), await answer(await rig.newKey('new'))]).toEqual(['200', '200']);
  expect(new Set((await Promise.all(flood)).flat())).toEqual(new Set([401]));
  expect((await rig.state()).calls.identify - before).toBeLessThan(40);
});

test('an alias in a model list stands for its model', async () => {
  expect(await answer(await rig.newKey('aliased', { models: ['default', 'not-yet-in-the-catalog'] }))).toBe('200');
  expect((await rig.keyInfo('aliased')).models).toEqual(['m', 'not-yet-in-the-catalog']);
});

test('a name may have combining marks, and is the same name however it is composed', async () => {
  const decomposed = 'हिन्दी-café'.normalize('NFD');
  await rig.recordOf(await rig.ask(await rig.newKey(decomposed)));
  expect(await rig.list({ key: decomposed })).toHaveLength(1);
  await expect(rig.newKey(decomposed.normalize())).rejects.toMatchObject({ status: 409 });
  expect((await change('revokeKey', decomposed)).name).toBe(decomposed.normalize());
});
