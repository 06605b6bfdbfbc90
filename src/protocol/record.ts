import * as z from 'zod';

export const Source = z.enum(['provider_reported', 'estimated', 'mixed', 'unavailable']);
export type Source = z.output<typeof Source>;

/** A figure with where it came from. Unknown is null, never 0. */
export const Count = z.object({ value: z.number().nullable(), source: Source });
export type Count = z.output<typeof Count>;

export const Usage = z.object({
  input_tokens: Count,
  output_tokens: Count,
  total_tokens: Count,
  cached_tokens: Count,
  cache_write_tokens: Count,
  reasoning_tokens: Count.describe("Only ever the provider's figure."),
  reasoning_tokens_estimated: Count.describe('Counted from visible reasoning text.'),
});
export type Usage = z.output<typeof Usage>;

export const Outcome = z.enum([
  'running',
  'ok',
  'rejected',
  'provider_error',
  'run_error',
  'cancelled',
  'truncated',
  'abandoned',
]);
export type Outcome = z.output<typeof Outcome>;

export const Attempt = z.object({
  provider: z.string(),
  model: z.string().optional().describe('The catalog name, when this was an attempt on a fallback.'),
  status: z.int().nullable().describe('null when no reply came.'),
  error: z.string().optional().describe("IOP's error code, when a hop on the way failed or no slot was to be had."),
});
export type Attempt = z.output<typeof Attempt>;

export const ToolCallTrace = z.object({
  name: z.string(),
  arguments_length: z.int(),
  arguments_hash: z.string(),
  valid_json: z.boolean().nullable().describe('null when the arguments are too long to check, or are free text.'),
  preview: z.string().nullable(),
});
export type ToolCallTrace = z.output<typeof ToolCallTrace>;

export const ParseErrorTrace = z.object({
  verdict: z.string(),
  length: z.int(),
  hash: z.string(),
  preview: z.string().nullable(),
});
export type ParseErrorTrace = z.output<typeof ParseErrorTrace>;

export const RunMetadata = z.object({
  workspace: z.string().optional(),
  task_id: z.string().optional(),
  principal: z.string().optional(),
});
export type RunMetadata = z.output<typeof RunMetadata>;

export const LedgerRecord = z.object({
  id: z.string(),
  run_id: z.string().nullable(),
  started_at: z.string(),
  ended_at: z.string().nullable(),
  key: z.string(),
  team: z.string().nullable(),
  user_agent: z.string().nullable(),
  endpoint: z.string(),
  model: z.string().nullable().describe('The catalog name, or the name asked for when there is no such model.'),
  provider: z.string().nullable(),
  served_model: z.string().nullable(),
  path: z.enum(['passthrough', 'normalized']).nullable(),
  stream: z.boolean(),
  status: z.int().nullable(),
  finish_reason: z.string().nullable(),
  outcome: Outcome,
  attempts: z.array(Attempt),
  inserted: z.array(z.string()),
  timing: z.object({ queue_ms: z.number(), first_byte_ms: z.number().nullable(), total_ms: z.number().nullable() }),
  metadata: RunMetadata,
  usage: Usage,
  cost_usd: Count,
  kept: z
    .object({ tokens: z.number(), usd: z.number() })
    .nullable()
    .describe('What the key is charged on top of that, out of its reservation, because the true use is unknown.'),
  preview: z.object({ request: z.string().nullable(), response: z.string().nullable() }),
  tool_calls: z.array(ToolCallTrace),
  parse_errors: z.array(ParseErrorTrace),
  error: z.object({ code: z.string(), message: z.string() }).nullable(),
});
export type LedgerRecord = z.output<typeof LedgerRecord>;
