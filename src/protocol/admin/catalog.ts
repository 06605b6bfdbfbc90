import * as z from 'zod';
import { Catalog, PublishedCatalog } from '../catalog.ts';
import { table } from '../validate.ts';
import type { AdminRoute } from './route.ts';

const BaseVersion = z.int().nonnegative().describe('The version that this change was made against; 409 if stale.');

export const CatalogVersion = z.object({ version: z.int(), published_at: z.string(), note: z.string() });
export type CatalogVersion = z.output<typeof CatalogVersion>;

export const catalogRoutes = {
  getCatalog: { method: 'GET', path: '/catalog', summary: 'The current catalog', response: PublishedCatalog },
  applyCatalog: {
    method: 'PUT',
    path: '/catalog',
    summary: 'Publish a catalog; an unchanged one keeps its version',
    body: table({ base_version: BaseVersion, catalog: Catalog }),
    response: PublishedCatalog,
  },
  listCatalogVersions: {
    method: 'GET',
    path: '/catalog/versions',
    summary: 'Published versions, newest first',
    response: z.object({ versions: z.array(CatalogVersion) }),
  },
  getCatalogVersion: {
    method: 'GET',
    path: '/catalog/versions/:version',
    summary: 'One published version',
    response: PublishedCatalog,
  },
  rollbackCatalog: {
    method: 'POST',
    path: '/catalog/rollback',
    summary: 'Publish an earlier version again',
    body: table({ base_version: BaseVersion, to_version: z.int().positive() }),
    response: PublishedCatalog,
  },
} as const satisfies Record<string, AdminRoute>;
