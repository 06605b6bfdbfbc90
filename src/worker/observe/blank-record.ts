import type { LedgerRecord } from '../../protocol/record.ts';
import type { Endpoint } from '../apis/endpoints.ts';
import type { Caller } from '../ledger/types.ts';
import { NO_USAGE, UNAVAILABLE } from '../usage/counts.ts';

export function newRecord(id: string, caller: Caller, endpoint: Endpoint): LedgerRecord {
  return {
    id,
    run_id: null,
    // The ledger works out both times from the id and `total_ms`.
    started_at: '',
    ended_at: null,
    key: caller.name,
    team: caller.team,
    user_agent: null,
    endpoint: `/v1/${endpoint.path}`,
    model: null,
    provider: null,
    served_model: null,
    path: null,
    stream: false,
    status: null,
    finish_reason: null,
    outcome: 'running',
    attempts: [],
    inserted: [],
    timing: { queue_ms: 0, first_byte_ms: null, total_ms: null },
    metadata: {},
    usage: NO_USAGE,
    cost_usd: UNAVAILABLE,
    kept: null,
    preview: { request: null, response: null },
    tool_calls: [],
    parse_errors: [],
    error: null,
  };
}
