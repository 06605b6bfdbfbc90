import * as z from 'zod';
import { LedgerRecord, Outcome } from '../record.ts';
import { table } from '../validate.ts';
import type { AdminRoute } from './route.ts';

const Instant = z.union([z.iso.datetime({ offset: true }), z.iso.date()], {
  error: 'give a UTC date like 2027-01-31, or a time like 2027-01-31T09:00:00Z',
});
const range = { since: Instant.optional().describe('Inclusive.'), until: Instant.optional().describe('Exclusive.') };

export const Dimension = z.enum(['key', 'team', 'model', 'provider', 'workspace', 'principal', 'day']);
export type Dimension = z.output<typeof Dimension>;

const dimensionFilters = {
  key: z.string().normalize().optional(),
  team: z.string().normalize().optional(),
  model: z.string().optional(),
  provider: z.string().optional(),
  workspace: z.string().optional(),
  principal: z.string().optional(),
};

export const RecordFilter = table({
  ...range,
  ...dimensionFilters,
  tried: z.string().optional().describe('A provider that was tried or waited for, whoever served in the end.'),
  task_id: z.string().optional(),
  outcome: Outcome.optional(),
  bad_tool_calls: z.enum(['true']).optional(),
});
export type RecordFilter = z.output<typeof RecordFilter>;

/** Sums over records. Reported and estimated figures are never added together. */
export const Totals = z.object({
  requests: z.int(),
  errors: z.int().describe('Outcomes other than ok and cancelled.'),
  input_tokens_reported: z.number(),
  input_tokens_estimated: z.number(),
  output_tokens_reported: z.number(),
  output_tokens_estimated: z.number(),
  cached_tokens: z.number(),
  reasoning_tokens: z.number(),
  reasoning_tokens_estimated: z.number(),
  cost_usd_reported: z.number().describe('Cost of requests whose counts were all reported.'),
  cost_usd_estimated: z.number().describe('Cost of requests with any estimated count.'),
  kept_tokens: z.number().describe('Charged out of reservations, for requests whose true use is unknown.'),
  kept_usd: z.number(),
});
export type Totals = z.output<typeof Totals>;

export const UsageFigures = Totals.extend({
  credited_tokens: z.number().describe("Taken off keys' spending by an operator."),
  credited_usd: z.number(),
  charged_tokens: z.number().describe('What budgets count: input and output, plus what was kept, less credits.'),
  charged_usd: z.number(),
});
export type UsageFigures = z.output<typeof UsageFigures>;

export const UsageRow = UsageFigures.extend({ group: z.partialRecord(Dimension, z.string().nullable()) });
export type UsageRow = z.output<typeof UsageRow>;

export const SeriesPoint = Totals.extend({
  at: z.string(),
  first_byte_p50_ms: z.number().nullable(),
  first_byte_p95_ms: z.number().nullable(),
});
export type SeriesPoint = z.output<typeof SeriesPoint>;

export const CaptureRule = z.object({ key: z.string().nullable(), model: z.string().nullable(), until: z.string() });
export type CaptureRule = z.output<typeof CaptureRule>;

const CaptureState = z.object({ rule: CaptureRule.nullable(), captured: z.int(), bytes: z.int() });

const limit = z.coerce.number<number>().int().min(1).max(1000).default(50);
const usageQuery = table({
  by: z
    .string()
    .optional()
    .describe(`Comma-separated: ${Dimension.options.join(', ')}.`),
  ...range,
  ...dimensionFilters,
});

export const ledgerRoutes = {
  listRequests: {
    method: 'GET',
    path: '/requests',
    summary: 'Records, newest first, running ones included',
    query: RecordFilter.extend({ limit, cursor: z.string().optional() }),
    response: z.object({ records: z.array(LedgerRecord), next_cursor: z.string().nullable() }),
  },
  getRequest: { method: 'GET', path: '/requests/:id', summary: 'One record', response: LedgerRecord },
  listChanges: {
    method: 'GET',
    path: '/changes',
    summary: 'Ended records in the order they were written, after a change cursor ("latest" starts from now)',
    query: RecordFilter.extend({ limit, after: z.string().optional() }),
    response: z.object({ records: z.array(LedgerRecord), cursor: z.string() }),
  },
  exportRequests: {
    method: 'GET',
    path: '/export',
    summary: 'Ended records as a stream; the x-iop-cursor header is the `after` for the next export',
    query: RecordFilter.extend({ format: z.enum(['jsonl', 'csv']).default('jsonl'), after: z.string().optional() }),
    produces: ['application/x-ndjson', 'text/csv'],
  },
  getUsage: {
    method: 'GET',
    path: '/usage',
    summary: 'Totals by any dimensions',
    query: usageQuery,
    response: z.object({
      rows: z.array(UsageRow),
      since: z.string().nullable().describe('As asked, or the start of that day if its records have been deleted.'),
      until: z.string().nullable().describe('As asked, or likewise the end of that day.'),
    }),
  },
  exportUsage: {
    method: 'GET',
    path: '/usage.csv',
    summary: 'Totals by any dimensions, as CSV',
    query: usageQuery,
    produces: ['text/csv'],
  },
  getSeries: {
    method: 'GET',
    path: '/series',
    summary: 'Totals over time, oldest first, with a point for every step, and for the whole window',
    query: table({ window: z.enum(['1h', '24h', '7d', '30d']).default('24h') }),
    response: z.object({ step_s: z.int(), points: z.array(SeriesPoint), total: SeriesPoint }),
  },
  getCapture: { method: 'GET', path: '/capture', summary: 'What is being captured', response: CaptureState },
  startCapture: {
    method: 'PUT',
    path: '/capture',
    summary: 'Keep raw requests and replies of one key or model for a while',
    body: table({
      key: z.string().normalize().optional(),
      model: z.string().optional(),
      duration_s: z.int().positive().max(86_400),
    }).refine(({ key, model }) => key !== undefined || model !== undefined, 'name a key or a model'),
    response: CaptureState,
  },
  stopCapture: {
    method: 'DELETE',
    path: '/capture',
    summary: 'Stop capturing; purge also deletes what was captured',
    query: table({ purge: z.enum(['true']).optional() }),
    response: CaptureState,
  },
  exportCapture: {
    method: 'GET',
    path: '/capture/export',
    summary: 'What was captured, as JSON lines',
    produces: ['application/x-ndjson'],
    sensitive: true,
  },
} as const satisfies Record<string, AdminRoute>;
