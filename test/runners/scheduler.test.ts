import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { WINDOW_BYTES } from '../../src/protocol/runner-socket.ts';
import { MAX_IN_TRANSIT_BYTES, MAX_WAITING_CLAIMS, Scheduler } from '../../src/worker/objects/runner-pool/placement.ts';

const offer = (slotsByName, tunnel = false) => ({
  tunnel,
  backends: Object.entries(slotsByName).map(([name, slots]) => ({ name, slots })),
});
const claim = (backend, more = {}) => ({ backend, bodyBytes: 1, ...more });
const placed = (scheduler) => scheduler.advance().placed.map(([claim]) => claim);

function schedulerWith(offers, ...claims) {
  const scheduler = new Scheduler();
  for (const [runner, itsOffer] of Object.entries(offers)) scheduler.offer(runner, itsOffer);
  for (const each of claims) expect(scheduler.admit(each)).toBeUndefined();
  return scheduler;
}

test('the oldest claim gets a freed slot, except that one whose runner was lost goes first', () => {
  const [first, second, again] = [claim('a', { id: 1 }), claim('a', { id: 2 }), claim('a', { again: true })];
  const scheduler = schedulerWith({ r: offer({ a: 1 }) }, first, second);
  expect(placed(scheduler)).toEqual([first]);
  scheduler.admit(again);
  scheduler.release(first);
  expect(placed(scheduler)).toEqual([again]);
  scheduler.release(again);
  expect(placed(scheduler)).toEqual([second]);
});

test('a full backend and a late ticket hold up no other claim', () => {
  const claims = [claim('a'), claim('a'), claim('b', { ticket: 't' }), claim('b')];
  const scheduler = schedulerWith({ r: offer({ a: 1, b: 2 }) }, ...claims);
  expect(placed(scheduler)).toEqual([claims[0], claims[3]]);
  scheduler.ticket('t');
  expect(placed(scheduler)).toEqual([claims[2]]);
});

test('work is spread in proportion to slots, and evenly over tunnels', () => {
  const claims = [...Array.from({ length: 4 }, () => claim('a')), claim(null), claim(null)];
  const scheduler = schedulerWith({ big: offer({ a: 6 }, true), small: offer({ a: 2 }, true) }, ...claims);
  const runners = scheduler.advance().placed.map(([, { runner }]) => runner);
  expect(runners).toEqual(['big', 'small', 'big', 'big', 'big', 'small']);
});

test('the line is bounded in claims and in bytes', () => {
  const many = Array.from({ length: MAX_WAITING_CLAIMS }, () => claim('a'));
  expect(schedulerWith({ r: offer({ a: 1 }) }, ...many).admit(claim('a'))).toBe('overloaded');

  const large = Array.from({ length: MAX_IN_TRANSIT_BYTES / WINDOW_BYTES }, () => claim('a', { bodyBytes: 8e6 }));
  const scheduler = schedulerWith({ r: offer({ a: 1 }) }, ...large);
  expect(scheduler.admit(claim('a', { bodyBytes: 8e6 }))).toBe('overloaded');
  scheduler.release(large[5]);
  expect(scheduler.admit(claim('a', { bodyBytes: 8e6 }))).toBeUndefined();
});

test('in any order of events no claim is placed twice, no slot is oversold, and all come back', async () => {
  const step = fc.record({
    action: fc.constantFrom('offer', 'drain', 'leave', 'admit', 'admit', 'admit', 'ticket', 'release'),
    runner: fc.constantFrom('r1', 'r2'),
    backend: fc.constantFrom('a', 'b'),
    pick: fc.nat(),
  });
  const property = fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
    const scheduler = new Scheduler();
    const claims = [];
    const [ticketed, everPlaced, draining] = [new Set(), new Set(), new Set()];
    const running = new Map();
    const present = new Set();
    for (const { action, runner, backend, pick } of steps) {
      const picked = claims[pick % claims.length];
      if (action === 'offer') {
        scheduler.offer(runner, offer({ a: 2, b: 2 }));
        present.add(runner);
      } else if (action === 'drain' && present.has(runner)) {
        scheduler.drain(runner);
        draining.add(runner);
      } else if (action === 'leave') {
        for (const lost of scheduler.leave(runner)) expect(running.delete(lost)).toBe(true);
        present.delete(runner);
        draining.delete(runner);
      } else if (action === 'admit') {
        const next = claim(backend, { ticket: `t${claims.length}` });
        if (!scheduler.admit(next)) claims.push(next);
      } else if (action === 'ticket' && picked) {
        scheduler.ticket(picked.ticket);
        ticketed.add(picked);
      } else if (action === 'release' && picked) {
        scheduler.release(picked);
        running.delete(picked);
      }
      for (const [each, { runner: chosen }] of scheduler.advance().placed) {
        expect([ticketed.has(each), everPlaced.has(each), draining.has(chosen)]).toEqual([true, false, false]);
        everPlaced.add(each);
        running.set(each, chosen);
      }
      const held = [...running].filter(([each, by]) => by === runner && each.backend === backend).length;
      expect(scheduler.busy(runner, backend)).toBe(held);
      expect(held).toBeLessThanOrEqual(2);
    }
    for (const each of claims) scheduler.release(each);
    expect(scheduler.idle).toBe(true);
    expect(new Set(scheduler.drained())).toEqual(draining);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
