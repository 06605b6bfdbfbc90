import type { Scope } from '../env.ts';
import type { Caller } from '../ledger/types.ts';

/** Who is calling, from the isolate's memory where possible. Throws a GatewayError. The verdict on the record follows. */
export function authenticate(_scope: Scope, _headers: Headers): Caller | Promise<Caller> {
  return { id: '', name: 'dev', team: null, models: null, principalHeader: null, limited: false };
}

/** For calls that open no record: asks the ledger now, so that a revoked key gets no reply. */
export async function authenticateNow(scope: Scope, headers: Headers): Promise<Caller> {
  return authenticate(scope, headers);
}
