// Nobody has to read a background response, so the ledger asks its provider whether it is over.
import pLimit from 'p-limit';
import type { OpenAiProvider } from '../../../../protocol/catalog.ts';
import { fields } from '../../../apis/common/fields.ts';
import { type Ending, endingOf, isRunning } from '../../../apis/responses/ending.ts';
import { loadCatalog } from '../../../catalog/cache.ts';
import type { Env } from '../../../env.ts';
import { DAY_MS, MINUTE_MS } from '../../../ledger/time.ts';
import { MAX_CALLS_AT_ONCE, probeTimeoutMs } from '../../../providers/probe.ts';
import { fetchStoredResponse } from '../../../providers/stored-response.ts';
import type { Tables } from '../tables.ts';
import { isSilent, type Job } from './jobs.ts';

/** Bounds one alarm's asking; the next alarm goes on with it. */
const ROUND_MS = 10_000;

type Answer = Ending | 'running' | 'gone' | 'none';

async function ask(env: Env, provider: OpenAiProvider, job: Job): Promise<Answer> {
  const timeoutMs = Math.min(probeTimeoutMs(provider), ROUND_MS);
  const reply = await fetchStoredResponse(env, job.provider, provider, job.responseId, timeoutMs);
  if (reply?.status !== 200) return reply?.status === 404 ? 'gone' : 'none';
  try {
    const response = fields(JSON.parse(reply.body));
    return endingOf(response) ?? (isRunning(response) ? 'running' : 'none');
  } catch {
    return 'none';
  }
}

function takeAnswer(tables: Tables, id: string, answer: Answer): void {
  const job = tables.background.jobs.get(id);
  if (!job) return;
  const now = Date.now();
  const ageMs = now - job.advance.startedMs;
  if (answer === 'running') job.heardMs = now;
  if (typeof answer === 'object') tables.background.end(job, answer);
  else if (answer === 'gone') tables.background.end(job, null);
  else if (ageMs > DAY_MS) tables.background.end(job, null, job.heardMs);
  else {
    if (isSilent(job)) tables.background.release(job);
    job.dueMs = now + Math.min(ageMs / 10, MINUTE_MS);
    tables.background.jobs.save(job);
  }
}

export async function pollJobs(
  env: Env,
  jobs: Job[],
  transact: (work: (tables: Tables) => void) => void,
): Promise<void> {
  const startedMs = Date.now();
  const due = jobs.filter(({ dueMs }) => dueMs <= startedMs).sort((a, b) => a.dueMs - b.dueMs);
  if (due.length === 0) return;
  const routes = await loadCatalog(env);
  await pLimit(MAX_CALLS_AT_ONCE).map(due, async (job) => {
    if (Date.now() - startedMs > ROUND_MS) return;
    const provider = routes.provider(job.provider);
    const answer = provider?.type === 'openai' ? await ask(env, provider, job) : 'none';
    transact((tables) => takeAnswer(tables, job.id, answer));
  });
}
