import type { LedgerRecord } from '../../../protocol/record.ts';
import { useSession } from '../../lib/session.ts';
import { type Query, useQuery } from '../../lib/use-query.ts';

const REFRESH_MS = 1000;

/** One record, followed until it has ended. */
export function useRecord(id: string): Query<LedgerRecord> {
  const { call } = useSession();
  return useQuery((signal) => call('getRequest', { params: { id }, signal }), {
    subject: id,
    everyMs: (record) => (record?.outcome === 'running' ? REFRESH_MS : undefined),
  });
}
