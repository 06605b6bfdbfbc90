import { readFileSync, rmSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { MIGRATIONS } from '../../src/worker/objects/ledger/schema.ts';
import { temporaryDir } from '../support/gateway.ts';
import { startRig } from '../support/ledger.ts';

const stateDir = temporaryDir();
afterAll(() => rmSync(stateDir, { recursive: true }));

/** Runs the bundle on the same state as a later release would, with more steps after today's. */
async function withRelease(steps, key, work) {
  const customize = ([{ modules }]) => {
    modules[0].contents = `${readFileSync(modules[0].path, 'utf8')}\nMIGRATIONS.push(...${JSON.stringify(steps)});`;
  };
  const rig = await startRig({ stateDir, key, customize });
  try {
    return await work(rig);
  } finally {
    await rig.stop();
  }
}

test('each step runs once and keeps the data, a failed one changes nothing, and older code refuses the store', async () => {
  const version = async (rig) => Number((await rig.query("SELECT value FROM state WHERE name = 'schema'"))[0].value);
  const [key, record] = await withRelease([], undefined, async (rig) => [
    rig.key,
    await rig.recordOf(await rig.chat('m')),
  ]);
  const second = 'ALTER TABLE records ADD COLUMN region TEXT';

  await withRelease([second, 'DELETE FROM records; SELECT nothing FROM nowhere'], key, async (rig) => {
    expect((await rig.chat('m')).status).toBe(503);
    expect(await version(rig)).toBe(MIGRATIONS.length + 1);
  });
  await withRelease([second, "UPDATE records SET region = 'eu'"], key, async (rig) => {
    expect(await rig.list()).toEqual([record]);
    expect(await rig.query('SELECT region FROM records')).toEqual([{ region: 'eu' }]);
    expect((await rig.chat('m')).status).toBe(200);
    expect(await version(rig)).toBe(MIGRATIONS.length + 2);
  });
  await withRelease([], key, async (rig) => {
    expect((await rig.chat('m')).status).toBe(503);
    await expect.poll(() => rig.logs.join()).toContain('Deploy a newer IOP');
  });
}, 90_000);
