import * as z from 'zod';
import { table } from '../validate.ts';
import type { AdminRoute } from './route.ts';

export const KeyName = z
  .string()
  .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.@+ -]{0,63}$/u, 'use up to 64 letters, digits, spaces or any of _ . @ + -')
  .normalize();

const limit = z.int().positive().nullable();

export const Priority = z.enum(['high', 'normal', 'low']);
export type Priority = z.output<typeof Priority>;

/** null means no restriction. */
export const KeySettings = table({
  team: KeyName.nullable(),
  models: z.array(z.string().min(1)).min(1).nullable().describe('Catalog names.'),
  rpm: limit,
  tpm: limit,
  concurrency: limit,
  priority: Priority.nullable().describe("The key's class in every line; null is normal."),
  budget_tokens: limit,
  budget_usd: z.number().positive().nullable(),
  period: z.enum(['day', 'month']).nullable().describe('When budgets start again, in UTC; null is never.'),
  expires_at: z.iso.datetime({ offset: true }).nullable(),
  principal_header: z
    .string()
    .toLowerCase()
    .regex(/^[a-z0-9-]{1,64}$/, 'give a header name, like x-user-email')
    .refine((name) => !/authorization|api-key|cookie|secret|token|jwt/.test(name), 'that header holds a credential')
    .nullable(),
});
export type KeySettings = z.output<typeof KeySettings>;

export const KeyInfo = z.object({
  name: z.string(),
  ...KeySettings.shape,
  hint: z.string().nullable().describe("The key's last characters; null for an imported key."),
  created_at: z.string(),
  last_used_at: z.string().nullable(),
  revoked_at: z.string().nullable(),
  spent_tokens: z.number().describe('In the current period.'),
  spent_usd: z.number(),
  reserved_tokens: z.number(),
  reserved_usd: z.number(),
  running: z.int(),
});
export type KeyInfo = z.output<typeof KeyInfo>;

const optionalSettings = KeySettings.partial().shape;

export const ImportedKey = table({
  name: KeyName,
  sha256: z
    .string()
    .toLowerCase()
    .regex(/^[0-9a-f]{64}$/, "give the key's SHA-256 as 64 hex digits, not the key itself"),
  ...optionalSettings,
});
export type ImportedKey = z.output<typeof ImportedKey>;

const NewKey = z.object({ name: z.string(), key: z.string() });

export const keyRoutes = {
  listKeys: { method: 'GET', path: '/keys', summary: 'Caller keys', response: z.object({ keys: z.array(KeyInfo) }) },
  createKey: {
    method: 'POST',
    path: '/keys',
    summary: 'Make a key, shown only in this reply',
    body: table({ name: KeyName, ...optionalSettings }),
    response: NewKey,
  },
  importKeys: {
    method: 'POST',
    path: '/keys/import',
    summary: 'Add keys by hash, all or none; one already there with the same name and hash is left alone',
    body: table({ keys: z.array(ImportedKey).min(1).max(10_000) }),
    response: z.object({ imported: z.int(), unchanged: z.int() }),
  },
  updateKey: {
    method: 'PATCH',
    path: '/keys/:name',
    summary: 'Change the settings given; null lifts one',
    body: table(optionalSettings),
    response: KeyInfo,
  },
  rotateKey: {
    method: 'POST',
    path: '/keys/:name/rotate',
    summary: 'Replace the secret; the old one works for the grace period',
    body: table({
      grace_s: z
        .int()
        .min(0)
        .max(30 * 86_400)
        .default(3600),
    }),
    response: NewKey,
  },
  creditKey: {
    method: 'POST',
    path: '/keys/:name/credit',
    summary: "Lower this period's spending, at most to nothing; a negative amount raises it",
    body: table({ tokens: z.int().optional(), usd: z.number().min(-1e12).optional() }).refine(
      ({ tokens, usd }) => tokens || usd,
      'give an amount in tokens, in usd or in both',
    ),
    response: z.object({ credited: z.object({ tokens: z.number(), usd: z.number() }), key: KeyInfo }),
  },
  revokeKey: { method: 'DELETE', path: '/keys/:name', summary: 'Revoke a key at once', response: KeyInfo },
} as const satisfies Record<string, AdminRoute>;
