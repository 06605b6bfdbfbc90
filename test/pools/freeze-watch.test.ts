import { expect, onTestFinished, test, vi } from 'vitest';
import { FROZEN } from '../../src/worker/capacity/outages.ts';
import { Wait } from '../../src/worker/pipeline/deadline.ts';
import { watchForFreeze } from '../../src/worker/pipeline/health.ts';
import { sleep } from '../support/http.ts';

/** An attempt on a frozen provider, which has asked whether there is another way and has no answer yet. */
function silentAttempt() {
  const wait = new Wait(() => {});
  const attempt = { target: { providerName: 'p' }, wait, isRepeatable: () => true };
  const plan = { isPool: true, sicknessOf: () => FROZEN };
  const otherWay = Promise.withResolvers();
  watchForFreeze({}, plan, attempt, () => otherWay.promise);
  wait.limit(60, () => new Error('timed out'));
  wait.tick(wait.dueMs);
  return { wait, attempt, plan, otherWay };
}

test.each([
  ['is given up if nothing changes', () => {}, 'provider_unreachable'],
  ['goes on if it is no longer repeatable', ({ attempt }) => Object.assign(attempt, { isRepeatable: () => false })],
  ['goes on if it makes progress', ({ wait }) => wait.limit(60, () => new Error('timed out'))],
  ['goes on if its reply begins', ({ plan, attempt }) => watchForFreeze({}, plan, attempt)],
  ['goes on if its provider thaws', ({ plan }) => Object.assign(plan, { sicknessOf: () => 0 })],
  ['is left alone if it ends', ({ wait }) => wait.lift()],
])('while another way is looked for, a silent attempt %s', async (_, change, code = undefined) => {
  const silent = silentAttempt();
  change(silent);
  silent.otherWay.resolve(true);
  await sleep(0);
  expect(silent.wait.reason?.code).toBe(code);
});

test('a failure to look for another way is logged, and the attempt goes on', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => logged.mockRestore());
  const { wait, otherWay } = silentAttempt();
  otherWay.reject(new Error('no backend'));
  await sleep(0);
  expect([wait.reason, logged.mock.calls]).toEqual([undefined, [[expect.stringContaining('no backend')]]]);
});
