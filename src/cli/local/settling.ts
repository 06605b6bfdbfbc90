import { setTimeout as sleep } from 'node:timers/promises';
import { adminClient } from '../../client/admin.ts';
import { reasonOf } from '../errors.ts';
import { warn } from '../output.ts';

/** A call that has only just arrived has no record yet, and takes 250 ms to notice that its caller has gone. */
const NOTICE_MS = 300;
const POLL_MS = 25;
/** Within the 10 s that Docker allows a stop. */
const MAX_WAIT_MS = 8000;

/**
 * Waits for the ledger to have no record open, since one that is left open is charged its whole reservation. Those
 * from before `since` belong to a runtime that was killed, and nothing will settle them. Never rejects.
 */
export async function recordsSettled(url: string, adminToken: string, since: Date): Promise<void> {
  const admin = adminClient(url, adminToken);
  const signal = AbortSignal.timeout(MAX_WAIT_MS);
  const query = { outcome: 'running', since: since.toISOString(), limit: 1 } as const;
  try {
    await sleep(NOTICE_MS);
    while ((await admin.call('listRequests', { query, signal })).records.length) await sleep(POLL_MS);
  } catch (error) {
    const reason = signal.aborted ? `they did not end within ${MAX_WAIT_MS / 1000} s` : reasonOf(error);
    warn(`calls that were open may be recorded as abandoned, and charged their reservations: ${reason}.`);
  }
}
