import { useRef } from 'preact/hooks';
import type { LedgerRecord } from '../../../protocol/record.ts';
import { useSession } from '../../lib/session.ts';
import { type Query, useQuery } from '../../lib/use-query.ts';

const REFRESH_MS = 1000;
// The record of a refused call may be written just after its reply.
const MAX_MISSES = 3;

/** One record, followed until it has ended. */
export function useRecord(id: string): Query<LedgerRecord> {
  const { call } = useSession();
  const misses = useRef(0);
  return useQuery((signal) => call('getRequest', { params: { id }, signal }), {
    subject: id,
    everyMs: (record) => {
      misses.current = record ? 0 : misses.current + 1;
      const again = record ? record.outcome === 'running' : misses.current < MAX_MISSES;
      return again ? REFRESH_MS : undefined;
    },
  });
}
