import { GatewayError } from '../errors.ts';
import { type Row, toRecord } from '../ledger/row.ts';
import { ledger } from '../ledger/stub.ts';
import { type AdminApp, serve } from './serve.ts';

export function serveLedger(app: AdminApp): void {
  serve(app, 'getRequest', async ({ env, params }) => {
    const row = await ledger(env).getRequest(params.id);
    if (!row) throw new GatewayError('not_found', `The ledger has no record ${JSON.stringify(params.id)}.`);
    return toRecord(row as Row);
  });
}
