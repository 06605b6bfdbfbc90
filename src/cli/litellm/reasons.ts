const REASONS: [RegExp, string][] = [
  [/^master_key$/, 'IOP makes its own admin token'],
  [/^store_model_in_db$/, "models, credentials and variables in LiteLLM's database are not read"],
  [/^(database_|redis_)/, 'IOP needs no database or Redis'],
  [/^(drop_params|additional_drop_params|modify_params)$/, 'IOP forwards every field as it was sent'],
  [
    /^(num_retries|max_retries|retry_|allowed_fails|cooldown_time)/,
    'each target is tried once, and skipped while it fails',
  ],
  [/^routing_strategy/, 'targets are picked by priority and weight, and a conversation stays on one'],
  [/^(context_window|content_policy)_fallbacks$/, "a provider's 400 reaches the caller"],
  [/callback/, 'read the ledger instead: iop ledger export, or /metrics'],
  [/guardrail/, 'IOP runs no guardrails, so prompts reach the provider unmasked and unchecked'],
  [/^store_prompts_in_spend_logs$/, 'IOP keeps no words unless you set preview = "text", or run iop capture'],
  [/^user_header_(name|mappings)$/, 'set it on each key: iop keys update --principal-header'],
  [/^access_groups$/, "list the group's models on each key: iop keys update --models"],
  [
    /^(id|mode|base_model|description|max_tokens|max_output_tokens|supports_\w+)$/,
    'it only describes the model to LiteLLM',
  ],
  [/^num_ctx$/, "only Ollama's own API takes it, and its /v1 ignores it; for Ollama, write the model as ollama_chat/…"],
  [/cost/, 'a price has one rate each for input, cached input, cache writes, output and calls'],
  [/^fallbacks$/, 'fallbacks are read from router_settings and litellm_settings only'],
  [
    /^(rpm|tpm|max_budget|budget_duration|max_parallel_requests|global_max_parallel_requests)$/,
    'set limits on keys: iop keys create',
  ],
  [/^environment_variables$/, 'only addresses are copied; set those that the catalog names as secrets'],
];

/** Why a setting that nothing took was left out. */
export function reasonFor(key: string): string {
  return REASONS.find(([pattern]) => pattern.test(key))?.[1] ?? 'IOP has no such setting';
}
