import type { AdminClient } from '../../src/client/admin.ts';
import type { LedgerRecord } from '../../src/protocol/record.ts';
import { until } from '../../test/support/http.ts';
import type { Gateway } from './gateway.ts';

export async function* allRecords(admin: AdminClient, since?: string): AsyncGenerator<LedgerRecord> {
  let cursor: string | undefined;
  do {
    const page = await admin.call('listRequests', { query: { limit: 1000, since, cursor } });
    yield* page.records;
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
}

/** The ledger folds records into rollups on an alarm, or when it is asked what keys have spent. */
export const foldRecords = ({ admin }: Gateway): Promise<unknown> => admin.call('listKeys');

export function untilSettled(admin: AdminClient): Promise<unknown> {
  const query = { outcome: 'running', limit: 1 } as const;
  return until('every record to end', async () => (await admin.call('listRequests', { query })).records.length === 0);
}

/** Throws unless the ledger holds one good record for each of these requests, and no other since the gateway started. */
export async function checkRecords(
  { admin, startedAt }: Gateway,
  requestIds: (string | undefined)[],
  isGood = (record: LedgerRecord): boolean => record.outcome === 'ok',
): Promise<void> {
  await untilSettled(admin);
  const missing = new Set(requestIds);
  if (missing.size < requestIds.length) throw new Error('two replies had the same request id');
  for await (const record of allRecords(admin, startedAt)) {
    if (!missing.delete(record.id)) throw new Error(`the record ${record.id} is repeated, or belongs to no request`);
    if (!isGood(record)) throw new Error(`a record is wrong: ${JSON.stringify(record)}`);
  }
  if (missing.size > 0) throw new Error(`${missing.size} of ${requestIds.length} requests have no record`);
}
