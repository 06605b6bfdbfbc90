import type { AdminClient } from '../../client/admin.ts';
import type { Catalog, PublishedCatalog } from '../../protocol/catalog.ts';
import { print } from '../output.ts';
import { type Change, difference, printChanges } from './difference.ts';

export interface Publication {
  url: string;
  version: number;
  published: boolean;
  changes: Change[];
}

export function publication(url: string, before: PublishedCatalog, after: PublishedCatalog): Publication {
  const changes = difference(before.catalog, after.catalog);
  return { url, version: after.version, published: after.version !== before.version, changes };
}

/** Publishes over the current version, or over `baseVersion` only. The gateway refuses if another came between. */
export async function publish(gateway: AdminClient, catalog: Catalog, baseVersion?: number): Promise<Publication> {
  const before = await gateway.call('getCatalog');
  const after = await gateway.call('applyCatalog', { body: { base_version: baseVersion ?? before.version, catalog } });
  return publication(gateway.url, before, after);
}

export function printPublication({ url, version, published, changes }: Publication): void {
  printChanges(changes);
  if (published) print(`Published version ${version} to ${url}.`);
  else if (changes.length) print(`Nothing was published; ${url} stays at version ${version}.`);
  else print(`No change: ${url} already has this catalog, as version ${version}.`);
}
