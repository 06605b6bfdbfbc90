import { catalogRoutes } from './catalog.ts';
import { keyRoutes } from './keys.ts';
import { ledgerRoutes } from './ledger.ts';
import { providerRoutes } from './providers.ts';
import { runnerRoutes } from './runners.ts';

export const ADMIN_PREFIX = '/admin/v1';

export const adminRoutes = { ...catalogRoutes, ...keyRoutes, ...ledgerRoutes, ...providerRoutes, ...runnerRoutes };
export type AdminRoutes = typeof adminRoutes;
export type AdminCall = keyof AdminRoutes;
