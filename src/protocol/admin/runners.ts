import * as z from 'zod';
import { ProviderName } from '../catalog.ts';
import { table } from '../validate.ts';
import type { AdminRoute } from './route.ts';

export const RunnerConnection = z.object({
  provider: z.string(),
  connected_at: z.string(),
  version: z.string(),
  draining: z.boolean(),
  tunnel: z.boolean(),
  backends: z.array(
    z.object({
      name: z.string(),
      alias: z.string().optional().describe('Another name that it answers to.'),
      adapter: z.string(),
      slots: z.int(),
      busy: z.int(),
      down: z.string().optional().describe('Why it cannot serve just now.'),
    }),
  ),
});
export type RunnerConnection = z.output<typeof RunnerConnection>;

export const RunnerInfo = z.object({
  name: z.string(),
  providers: z.array(z.string()),
  created_at: z.string(),
  connections: z.array(RunnerConnection),
});
export type RunnerInfo = z.output<typeof RunnerInfo>;

export const runnerRoutes = {
  listRunners: {
    method: 'GET',
    path: '/runners',
    summary: 'Runner tokens and their live connections',
    response: z.object({ runners: z.array(RunnerInfo) }),
  },
  createRunner: {
    method: 'POST',
    path: '/runners',
    summary: 'Make a runner token, shown only in this reply',
    body: table({ name: ProviderName, providers: z.array(ProviderName).min(1).max(64) }),
    response: z.object({ name: z.string(), providers: z.array(z.string()), token: z.string() }),
  },
  revokeRunner: {
    method: 'DELETE',
    path: '/runners/:name',
    summary: 'Revoke a runner token and close its sockets; the name is free again',
    response: z.object({ name: z.string() }),
  },
} as const satisfies Record<string, AdminRoute>;
