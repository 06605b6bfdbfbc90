import { expect, test } from 'vitest';
import { Health } from '../../src/worker/capacity/health.ts';
import { outageOf } from '../../src/worker/capacity/outages.ts';

const MINUTE = 60_000;
const chat = { provider: 'p', model: 'm', path: 'chat/completions', stream: false, timedOut: false };
const embeddings = { ...chat, path: 'embeddings' };
const listed = () => true;

test('failures earn a test call, and only that puts a service out or brings it back', () => {
  const health = new Health();
  health.suspect(chat, 0);
  expect([health.testsDue('p', 0), health.testsDue('p', 0, 1)]).toEqual([[], [chat]]);
  health.suspect(chat, 1);
  expect([health.testsDue('p', 1), health.view.outages]).toEqual([[chat], []]);
  health.tested(chat, 'broken', 2);
  expect(outageOf(health.view, chat).cause).toBe('broken');
  for (const other of [embeddings, { ...chat, model: 'n' }]) expect(outageOf(health.view, other)).toBeUndefined();
  expect(health.testsDue('p', 60 * MINUTE)).toEqual([chat]);
  health.tested(chat, undefined, 3);
  expect([health.testsDue('p', 3, 1), health.view.outages]).toEqual([[], []]);
});

test('the same finding again is no news', () => {
  const health = new Health();
  health.probed('p', { cause: 'silent', frozen: true }, 0);
  health.tested(chat, 'broken', 0);
  const { view } = health;
  health.probed('p', { cause: 'silent', frozen: true }, 5);
  health.tested(chat, 'broken', 5);
  expect(health.view).toBe(view);
  expect(outageOf(view, chat).frozen).toBe(true);
  expect(new Health(structuredClone(health.state)).view).toEqual(view);
});

test('an API that fails while another works is a partial outage, which runs out', () => {
  const health = new Health();
  health.tested(embeddings, 'broken', 0);
  health.served(chat, MINUTE);
  health.tested(embeddings, 'broken', 2 * MINUTE);
  health.prune(listed, 10 * MINUTE);
  expect(health.view.outages).toMatchObject([{ path: 'embeddings', partial: true }]);
  health.prune(listed, 11 * MINUTE);
  expect(health.view.outages).toEqual([]);
});

test('what the catalog no longer has is forgotten', () => {
  const health = new Health();
  health.tested(chat, 'broken', 0);
  health.probed('gone', { cause: 'refused' }, 0);
  health.probed('kept', { cause: 'refused' }, 0);
  health.prune((provider, model) => provider !== 'gone' && model !== 'm', 1);
  expect(health.view.outages).toEqual([{ provider: 'kept', cause: 'refused' }]);
});
