import type { DoctorCheck } from '../../protocol/admin/providers.ts';
import type { Catalog } from '../../protocol/catalog.ts';
import { unpricedUse } from '../../protocol/unpriced.ts';
import type { Env } from '../env.ts';
import { ledger } from '../ledger/stub.ts';

/** It stands where a provider's name does, and no provider's name has a space. */
const SUBJECT = 'caller keys';

/** Finds keys that the gateway refuses however well its providers are. */
export async function checkKeys(env: Env, catalog: Catalog): Promise<DoctorCheck[]> {
  const active = (await ledger(env).listKeys()).filter(
    ({ revoked_at, expires_at }) => !revoked_at && !(expires_at && Date.parse(expires_at) <= Date.now()),
  );
  const use = unpricedUse(catalog, active);
  if (!use) return [];
  const { detail, fix, locksOut } = use;
  return [{ provider: SUBJECT, check: 'price', result: locksOut ? 'fail' : 'warn', detail, fix }];
}
