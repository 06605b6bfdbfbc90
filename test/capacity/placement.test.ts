import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { WINDOW_BYTES } from '../../src/protocol/runner-socket.ts';
import { MAX_IN_TRANSIT_BYTES, Placement } from '../../src/worker/objects/runner-pool/placement.ts';

const offer = (slots, more = {}) => ({ tunnel: true, backends: [{ name: 'a', slots, ...more }] });
const stream = (backend = 'a', bodyBytes = 1) => ({ backend, bodyBytes });

function placementWith(offers) {
  const placement = new Placement();
  for (const [runner, itsOffer] of Object.entries(offers)) placement.offer(runner, itsOffer);
  return placement;
}
const slotsOf = (placement) => placement.capacity().backends[0]?.slots;

test('work is spread in proportion to slots, and evenly over tunnels', () => {
  const placement = placementWith({ big: offer(6), small: offer(2) });
  const runners = ['a', 'a', 'a', 'a', null, null].map((backend) => placement.place(stream(backend)).runner);
  expect(runners).toEqual(['big', 'small', 'big', 'big', 'big', 'small']);
});

test('a run goes behind one that is stopping, not behind one that goes on', () => {
  const placement = placementWith({ one: offer(1), two: offer(1) });
  const [first, second] = [stream(), stream()];
  for (const each of [first, second]) placement.place(each);
  placement.cancel(second);
  expect([placement.busy('two', 'a'), placement.place(stream()).runner]).toEqual([1, 'two']);
});

test('a backend that is down has slots and work only when no other is up', () => {
  const fault = { cause: 'broken' };
  const placement = placementWith({ sick: offer(4, { fault }), well: offer(1) });
  expect([slotsOf(placement), placement.place(stream()).runner]).toEqual([1, 'well']);
  placement.leave('well');
  expect(placement.capacity().backends).toMatchObject([{ slots: 4, fault }]);
});

test('runs that finish on a draining runner take no slot from its successor', () => {
  const placement = placementWith({ old: offer(2) });
  const running = stream();
  placement.place(running);
  placement.offer('new', offer(2));
  placement.mark('old', 'draining', true);
  expect(slotsOf(placement)).toBe(3);
  placement.release(running);
  expect([slotsOf(placement), placement.drained()]).toEqual([2, ['old']]);
});

test.each([
  [false, true, 1],
  [true, true, 0],
  [false, false, 0],
])('with side effects %s and another runner %s, %i streams leave a silent runner', (side_effects, hasOther, count) => {
  const placement = placementWith({ frozen: offer(1, { side_effects }) });
  placement.place(stream());
  if (hasOther) placement.offer('other', offer(1));
  placement.mark('frozen', 'silent', true);
  expect(placement.stuck()).toHaveLength(count);
});

test('bodies on their way are bounded', () => {
  const placement = placementWith({ r: offer(1) });
  const large = Array.from({ length: MAX_IN_TRANSIT_BYTES / WINDOW_BYTES }, () => stream(null, 8e6));
  for (const each of large) placement.place(each);
  expect(placement.place(stream(null, 8e6))).toBe('overloaded');
  placement.release(large[5]);
  expect(placement.place(stream(null, 8e6))).toMatchObject({ runner: 'r' });
});

test('in any order of events, a run that the capacity allows finds a runner with room', async () => {
  const action = fc.constantFrom('offer', 'drain', 'leave', 'place', 'place', 'place', 'cancel', 'release');
  const step = fc.record({ action, runner: fc.constantFrom('r1', 'r2', 'r3'), pick: fc.nat() });
  const property = fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
    const placement = new Placement();
    const [streams, wanted] = [[], new Map()];
    for (const { action, runner, pick } of steps) {
      const picked = streams[pick % streams.length];
      if (action === 'offer') placement.offer(runner, offer(2));
      else if (action === 'drain') placement.mark(runner, 'draining', true);
      else if (action === 'leave') for (const lost of placement.leave(runner)) wanted.delete(lost);
      else if (action !== 'place' && picked) {
        placement[action](picked);
        wanted.delete(picked);
      } else if (wanted.size < slotsOf(placement)) {
        streams.push(stream());
        const chosen = placement.place(streams.at(-1)).runner;
        wanted.set(streams.at(-1), chosen);
        expect([...wanted.values()].filter((each) => each === chosen).length).toBeLessThanOrEqual(2);
      }
    }
    for (const each of streams) placement.release(each);
    expect(placement.idle).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
