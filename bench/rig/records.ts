import { setTimeout as sleep } from 'node:timers/promises';
import type { AdminClient } from '../../src/client/admin.ts';
import type { LedgerRecord } from '../../src/protocol/record.ts';

const SETTLE_TIMEOUT_MS = 15_000;

export async function* allRecords(admin: AdminClient): AsyncGenerator<LedgerRecord> {
  let cursor: string | undefined;
  do {
    const page = await admin.call('listRequests', { query: { limit: 1000, cursor } });
    yield* page.records;
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
}

/** Whether every record ended in time. */
export async function untilSettled(admin: AdminClient, timeoutMs = SETTLE_TIMEOUT_MS): Promise<boolean> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(250)) {
    const { records } = await admin.call('listRequests', { query: { outcome: 'running', limit: 1 } });
    if (records.length === 0) return true;
  }
  return false;
}

/** Throws unless the ledger holds one good record for each of these requests, and no other. */
export async function checkRecords(
  admin: AdminClient,
  requestIds: (string | undefined)[],
  isGood = (record: LedgerRecord): boolean => record.outcome === 'ok',
): Promise<void> {
  await untilSettled(admin);
  const missing = new Set(requestIds);
  if (missing.size < requestIds.length) throw new Error('two replies had the same request id');
  for await (const record of allRecords(admin)) {
    if (!missing.delete(record.id)) throw new Error(`the record ${record.id} is repeated, or belongs to no request`);
    if (!isGood(record)) throw new Error(`a record is wrong: ${JSON.stringify(record)}`);
  }
  if (missing.size > 0) throw new Error(`${missing.size} of ${requestIds.length} requests have no record`);
}
