// The ledger against what the callers saw.
import type { LedgerRecord, Outcome } from '../../src/protocol/record.ts';
import { allRecords } from '../rig/records.ts';
import type { Cluster } from './cluster.ts';
import { USER_AGENT } from './exchange.ts';
import type { Findings } from './findings.ts';
import { overlaps, type Verdict } from './judge.ts';
import type { Plan } from './plan.ts';
import { SPARE, SPARE_PRICE } from './setup.ts';

/** A record may be written this long after its reply ends, so a kill within that time may leave it abandoned. */
const SETTLING_MS = 5000;

/** What is kept of each request once its reply has been judged. */
export interface Summary {
  plan: Plan;
  verdict: Verdict | 'violation';
  requestId?: string;
  status: number;
  /** As the reply named it. */
  provider?: string;
  reachedProvider: boolean;
  startedAt: number;
  endedAt: number;
}

const FAILED: Outcome[] = ['provider_error', 'run_error', 'truncated', 'rejected'];

function possibleOutcomes({ verdict, plan }: Summary): Outcome[] {
  if (verdict === 'right') return ['ok'];
  if (verdict === 'refused by a limit') return ['rejected'];
  if (verdict === 'honest error') return FAILED;
  // A body that is garbage but ends cleanly under a 200 is the caller's to judge.
  if (verdict === "provider's fault relayed") return plan.fault.startsWith('garbage') ? ['ok', ...FAILED] : FAILED;
  return ['ok', 'cancelled', ...FAILED];
}

function faultIn(record: LedgerRecord, summary: Summary, wasKilled: boolean): string | undefined {
  const { plan, verdict, requestId, status } = summary;
  if (requestId && requestId !== record.id) return "a record's id was not its reply's";
  if (record.key !== plan.key) return 'a record named the wrong key';
  if (record.outcome === 'abandoned') return wasKilled ? undefined : 'a record was abandoned with no restart';
  if (!possibleOutcomes(summary).includes(record.outcome)) return `the outcome of "${verdict}" was ${record.outcome}`;
  if (status && record.status !== status) return "a record's status was not its reply's";
  if (summary.provider && record.provider !== summary.provider) return "a record's provider was not its reply's";
  const atSparePrice = ((record.usage.total_tokens.value ?? 0) * SPARE_PRICE.input) / 1e6;
  const paidSparePrice = Math.abs((record.cost_usd.value ?? -1) - atSparePrice) < 1e-9;
  if (verdict === 'right' && paidSparePrice !== (record.provider === SPARE))
    return "a record's price was not its provider's";
  const { value, source } = record.usage.output_tokens;
  const hasUsage = value === plan.tokenCount && source === 'provider_reported';
  return verdict === 'right' && !hasUsage ? "a record's usage was not the provider's" : undefined;
}

interface Tally {
  requests: number;
  tokens: number;
}

async function checkTotals({ gateway }: Cluster, tallies: Map<string, Tally>, findings: Findings): Promise<void> {
  const { keys } = await gateway.admin.call('listKeys');
  const { rows } = await gateway.admin.call('getUsage', { query: { by: 'key' } });
  for (const [name, { requests, tokens }] of tallies) {
    const { requests: rolledUp, charged_tokens } = rows.find(({ group }) => group.key === name) ?? {};
    if (rolledUp !== requests)
      findings.add('a rollup differed from its records', `${name}: ${rolledUp}, not ${requests}`);
    const spent = keys.find((key) => key.name === name)?.spent_tokens ?? 0;
    if (spent !== tokens || charged_tokens !== tokens)
      findings.add(
        "a key's spending differed from its records",
        `${name}: ${spent} and ${charged_tokens}, not ${tokens}`,
      );
  }
}

/** Returns the number of records. */
export async function auditLedger(cluster: Cluster, summaries: Summary[], findings: Findings): Promise<number> {
  const wasKilled = ({ startedAt, endedAt }: Summary): boolean =>
    overlaps(cluster.outages, 'gateway', startedAt, endedAt + SETTLING_MS);
  const recorded = new Set<Summary>();
  const tallies = new Map<string, Tally>();
  for await (const record of allRecords(cluster.gateway.admin)) {
    const summary = summaries[Number(record.user_agent?.slice(USER_AGENT.length))];
    const fault = !summary
      ? 'a record belonged to no request'
      : recorded.has(summary)
        ? 'a request had two records'
        : faultIn(record, summary, wasKilled(summary));
    if (fault) findings.add(fault, JSON.stringify({ ...summary, record: { ...record, preview: undefined } }));
    if (summary) recorded.add(summary);

    const tally = tallies.get(record.key) ?? { requests: 0, tokens: 0 };
    tally.requests++;
    tally.tokens += (record.usage.input_tokens.value ?? 0) + (record.usage.output_tokens.value ?? 0);
    tally.tokens += record.kept?.tokens ?? 0;
    tallies.set(record.key, tally);
  }
  for (const summary of summaries) {
    const needsRecord = summary.status > 0 || (summary.reachedProvider && !wasKilled(summary));
    if (needsRecord && !recorded.has(summary)) findings.add('a request had no record', JSON.stringify(summary));
  }
  await checkTotals(cluster, tallies, findings);
  return recorded.size;
}
