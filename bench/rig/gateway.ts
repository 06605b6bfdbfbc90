import type * as z from 'zod';
import type { RuntimeOptions } from '../../src/cli/local/runtime.ts';
import { type AdminClient, adminClient } from '../../src/client/admin.ts';
import type { KeySettings } from '../../src/protocol/admin/keys.ts';
import type { Catalog } from '../../src/protocol/catalog.ts';
import { startWorkerd, type Workerd } from './workerd.ts';

const ADMIN_TOKEN = `bench-${crypto.randomUUID()}`;

export type CatalogInput = z.input<typeof Catalog>;

export interface GatewayOptions extends Partial<Omit<RuntimeOptions, 'secrets'>> {
  catalog?: CatalogInput;
  /** Makes a key with these settings, which `headers` then carries. */
  key?: Partial<KeySettings>;
  /** Opens the inspector, which is otherwise left off because it costs CPU. */
  inspect?: boolean;
}

export interface Gateway extends Workerd {
  admin: AdminClient;
  startedAt: string;
}

export async function applyCatalog(admin: AdminClient, catalog: CatalogInput): Promise<void> {
  const { version } = await admin.call('getCatalog');
  await admin.call('applyCatalog', { body: { base_version: version, catalog } });
}

/** The deployable bundle, with keys and the ledger on. */
export async function startGateway({ catalog, key, inspect, ...runtime }: GatewayOptions): Promise<Gateway> {
  const startedAt = new Date().toISOString();
  const workerd = await startWorkerd({
    ...runtime,
    secrets: { IOP_ADMIN_TOKEN: ADMIN_TOKEN },
    customize(workers, shared) {
      if (inspect) Object.assign(shared, { inspectorPort: 0, inspectorHost: '127.0.0.1' });
      runtime.customize?.(workers, shared);
    },
  });
  const admin = adminClient(workerd.url, ADMIN_TOKEN);
  if (catalog) await applyCatalog(admin, catalog);
  if (key) {
    const made = await admin.call('createKey', { body: { name: 'bench', ...key } });
    workerd.headers.authorization = `Bearer ${made.key}`;
  }
  return { ...workerd, admin, startedAt };
}
