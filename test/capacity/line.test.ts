import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Line } from '../../src/worker/capacity/line.ts';

/** A line over resources with these slots. A waiter's name is its key's letter and a number. */
function lineOf(slots, maxWaiting = 100) {
  const answers = [];
  const waiters = new Map();
  const line = new Line({
    slotsFor: ({ resources }, choice) => slots[resources[choice]],
    maxWaiting: () => maxWaiting,
    answer: ({ name, resources }, { type, choice }) => answers.push({ name, type, resource: resources[choice] }),
  });
  const named = (type) => answers.filter((answer) => answer.type === type).map(({ name }) => name);
  return {
    line,
    answers,
    named,
    join(names, resources = ['x'], rank = 1) {
      for (const name of names.split(' ')) {
        waiters.set(name, { name, key: name[0], rank, arrivedMs: waiters.size, resources });
        line.join(waiters.get(name));
      }
    },
    leave: (name) => line.leave(waiters.get(name)),
    /** Ends each holder in the order of the grants, and gives that order. */
    serveAll() {
      for (let at = 0; at < named('granted').length; at++) line.leave(waiters.get(named('granted')[at]));
      return named('granted').join(' ');
    },
  };
}

test('a key that has had no turn gets the very next slot, and then keys alternate', () => {
  const { join, serveAll } = lineOf({ x: 1 });
  join('a1 a2 a3 a4 b1 b2');
  expect(serveAll()).toBe('a1 b1 a2 b2 a3 a4');
});

test('keys that call one request at a time do not starve one with a backlog', () => {
  const { join, leave, named } = lineOf({ x: 1 });
  join('b0 c0 a0 a1 a2');
  for (let turn = 1; turn <= 8; turn++) {
    const holder = named('granted').at(-1);
    leave(holder);
    if (holder[0] !== 'a') join(`${holder[0]}${turn}`);
  }
  expect(
    named('granted')
      .map(([key]) => key)
      .join(''),
  ).toBe('bcabcabca');
});

test("a key's turns on one resource cost it none on another", () => {
  const { join, leave, named } = lineOf({ x: 1, y: 9 });
  join('a1 a2 b1');
  join('b2 b3', ['y']);
  leave('a1');
  expect(named('granted').at(-1)).toBe('b1');
});

test('classes go in order', () => {
  const { join, serveAll } = lineOf({ x: 1 });
  join('l1 l2', ['x'], 2);
  join('n1', ['x'], 1);
  join('h1 h2', ['x'], 0);
  expect(serveAll()).toBe('l1 h1 h2 n1 l2');
});

test('a waiter takes its best free choice, or else the first to come free', () => {
  const { join, leave, answers } = lineOf({ x: 1, y: 1 });
  join('a1 a2 a3', ['x', 'y']);
  leave('a2');
  expect(answers.map(Object.values)).toEqual([
    ['a1', 'granted', 'x'],
    ['a2', 'granted', 'y'],
    ['a3', 'waiting', 'x'],
    ['a3', 'granted', 'y'],
  ]);
});

test('waiters follow a resource that closes or opens', () => {
  const slots = { x: 1, y: 1, z: 0 };
  const { line, join, answers } = lineOf(slots);
  join('a1 a2 a3', ['x', 'y', 'z']);
  join('b1', ['x']);
  answers.length = 0;
  slots.x = 0;
  line.review();
  slots.z = 1;
  line.review();
  expect(answers.map(Object.values)).toEqual([
    ['a3', 'waiting', 'y'],
    ['b1', 'closed', undefined],
    ['a3', 'granted', 'z'],
  ]);
});

test('a full line sheds from the lowest class, and there from the key that has most in it', () => {
  const { join, named } = lineOf({ x: 1 }, 4);
  join('g0 g1 g2 g3');
  join('l1', ['x'], 2);
  join('m1 m2');
  expect(named('full')).toEqual(['l1', 'g3']);
});

test('a waiter is shed only when the lines of all its choices are full', () => {
  const { join, named } = lineOf({ x: 1, y: 1 }, 2);
  join('a1 a2 a3 a4', ['x', 'y']);
  join('b1', ['x']);
  join('a5 a6', ['x', 'y']);
  expect(named('full')).toEqual(['a6']);
});

test('whatever happens, no limit is passed, no slot idles beside a waiter, and each has one last answer', async () => {
  const resources = fc.uniqueArray(fc.constantFrom('x', 'y', 'z'), { minLength: 1 });
  const step = fc.record({ action: fc.nat(5), resources, n: fc.nat(40) });
  const property = fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
    const slots = { x: 1, y: 2, z: 1 };
    const { line, join, leave, answers } = lineOf(slots, 5);
    const [names, left] = [[], new Set()];
    const held = (resource) =>
      answers.filter((it) => it.type === 'granted' && it.resource === resource && !left.has(it.name)).length;
    for (const { action, resources, n } of steps) {
      const before = answers.length;
      if (action < 3) join(names[names.push(`${'abc'[action]}${names.length}`) - 1], resources, n % 3);
      else if (action === 3) {
        slots[resources[0]] = n % 4;
        line.review();
      } else if (names[n]) {
        left.add(names[n]);
        leave(names[n]);
      }
      for (const { type, resource } of answers.slice(before)) {
        if (type === 'granted') expect(held(resource)).toBeLessThanOrEqual(slots[resource]);
      }
      for (const waiter of line.waiters.keys()) {
        for (const resource of waiter.resources) expect(held(resource)).toBeGreaterThanOrEqual(slots[resource]);
      }
    }
    const waiting = [...line.waiters.keys()].map(({ name }) => name);
    for (const name of names.filter((it) => !left.has(it))) {
      const last = answers.filter((it) => it.name === name && it.type !== 'waiting');
      expect(last).toHaveLength(waiting.includes(name) ? 0 : 1);
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 200 });
});
