import { afterEach, beforeEach, expect, test } from 'vitest';
import { filesHolding } from '../support/disk.ts';
import { DAY, HOUR, jsonLines, startRig } from '../support/ledger.ts';

let rig;
beforeEach(async () => {
  rig = await startRig();
  await rig.query("INSERT OR REPLACE INTO state VALUES ('capture', 'null')");
});
afterEach(() => rig.stop());

const onDisk = (mark) => filesHolding(rig.stateDir, mark);

/** Writes a row as the first release did. */
function keepInLedger(id, request, ageMs) {
  const line = `${JSON.stringify({ id, request })}\n`;
  const values = `'${id}', ${Date.now() - ageMs}, ${line.length}, '${line}'`;
  return rig.query(`INSERT INTO captures (id, created_ms, bytes, line) VALUES (${values})`);
}

test("what the first release captured can be exported, and leaves the ledger's files with what it had purged", async () => {
  for (let i = 0; i < 20; i++) await keepInLedger(`purged-${i}`, 'was-purged '.repeat(i % 2 ? 20 : 8000), HOUR);
  await rig.query('DELETE FROM captures');
  await keepInLedger('expired', 'was-expired '.repeat(500), DAY);
  await keepInLedger('a', 'still-held '.repeat(5), 3 * HOUR);
  await keepInLedger('b', 'still-held '.repeat(5000), HOUR);
  await rig.evict();
  expect(onDisk('was-purged')).not.toEqual([]);

  expect((await jsonLines(await rig.admin.call('exportCapture'))).map(({ id }) => id)).toEqual(['a', 'b']);
  expect(await rig.query('SELECT seq FROM captures')).toEqual([]);
  expect([...onDisk('was-purged'), ...onDisk('was-expired')]).toEqual([]);
  await rig.admin.call('stopCapture', { query: { purge: 'true' } });
  expect(onDisk('still-held')).toEqual([]);
});

test('a store erases itself when its day is over, with no call from the ledger', async () => {
  await keepInLedger('a', 'nearly-a-day-old', DAY - 8000);
  await rig.evict();
  expect(await rig.admin.call('getCapture')).toMatchObject({ captured: 1 });
  // The ledger has then done the upkeep of this hour.
  await rig.alarm();
  expect(onDisk('nearly-a-day-old')).not.toEqual([]);
  await expect.poll(() => onDisk('nearly-a-day-old'), { timeout: 20_000, interval: 500 }).toEqual([]);
});
