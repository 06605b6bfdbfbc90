const REASONS: [RegExp, string][] = [
  [/^master_key$/, 'IOP makes its own admin token'],
  [/^(database_|store_model_in_db|redis_)/, 'IOP needs no database or Redis'],
  [/^(drop_params|additional_drop_params|modify_params)$/, 'IOP forwards every field as it was sent'],
  [
    /^(num_retries|max_retries|retry_|allowed_fails|cooldown_time)/,
    'each target is tried once, and skipped while it fails',
  ],
  [/^routing_strategy/, 'targets are picked by priority and weight, and a conversation stays on one'],
  [/^(context_window|content_policy)_fallbacks$/, "a provider's 400 reaches the caller"],
  [/callback/, 'read the ledger instead: iop ledger export, or /metrics'],
  [
    /^(rpm|tpm|max_budget|budget_duration|max_parallel_requests|global_max_parallel_requests)$/,
    'set limits on keys: iop keys create',
  ],
  [/^include$/, 'included files are not read; paste their model_list into this one'],
  [/^environment_variables$/, 'values are never copied; set those that the catalog names as secrets'],
];

/** Why a setting that nothing took was left out. */
export function reasonFor(key: string): string {
  return REASONS.find(([pattern]) => pattern.test(key))?.[1] ?? 'IOP has no such setting';
}
