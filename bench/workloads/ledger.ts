import type { AdminClient, AdminInput } from '../../src/client/admin.ts';
import { DAY, harnessOf, MINUTE, withHarness } from '../../test/support/ledger.ts';
import { compare } from '../measure/compare.ts';
import { median } from '../measure/statistics.ts';
import { callerOf, gatewaySubject } from '../measure/subject.ts';
import { scratchDir } from '../rig/cleanup.ts';
import { type Gateway, startGateway } from '../rig/gateway.ts';
import { inspect } from '../rig/inspector.ts';
import { cpuMs } from '../rig/process.ts';
import { startProvider } from '../rig/provider.ts';
import { untilSettled } from '../rig/records.ts';
import { startRoute } from '../rig/routes.ts';
import { seeded } from '../traffic/random.ts';
import type { Figures, Settings, Workload } from '../workload.ts';
import { small } from './core.ts';
import { teamRecord } from './ledger-records.ts';

const SEED_BATCH_RECORDS = 2000;
const SPAN_MS = 29.9 * DAY;
const QUERY_REPEATS = 5;
const NEWLINE = 10;

/** Writes through the ledger's ordinary batch call, so the store is what real traffic would leave. */
async function fill(stateDir: string, count: number): Promise<Figures> {
  const gateway = await startGateway({ stateDir, customize: withHarness });
  const harness = harnessOf(gateway.url);
  await gateway.admin.call('createKey', { body: { name: 'seed' } });
  const random = seeded('ledger');
  const firstMs = Date.now() - SPAN_MS - 5 * MINUTE;
  for (let at = 0; at < count; at += SEED_BATCH_RECORDS) {
    const places = Array.from({ length: SEED_BATCH_RECORDS }, (_, offset) => at + offset);
    await harness.settle(places.map((n) => teamRecord(n, Math.floor(firstMs + (n * SPAN_MS) / count), random)));
  }
  const { bytes } = await harness.call('readCounters');
  await gateway.stop();
  return { records: count, stored_bytes_per_record: bytes / count };
}

async function medianMs(call: () => Promise<unknown>): Promise<number> {
  const timesMs: number[] = [];
  for (let repeat = 0; repeat < QUERY_REPEATS; repeat++) {
    const startMs = performance.now();
    await call();
    timesMs.push(performance.now() - startMs);
  }
  return median(timesMs);
}

const PAGES: Record<string, AdminInput<'listRequests'>['query']> = {
  unfiltered: {},
  common_key: { key: 'key-3' },
  rare_key: { key: 'rare' },
  principal: { principal: 'person-42@example.com' },
  // In every block of the store, and only once in each: the most that one value can make a page read.
  sparse_principal: { principal: 'sparse@example.com' },
  task: { task_id: 'task-17' },
  failed: { outcome: 'provider_error' },
  bad_tool_calls: { bad_tool_calls: 'true' },
  key_and_failed: { key: 'key-3', outcome: 'provider_error' },
  principal_and_failed: { principal: 'person-42@example.com', outcome: 'provider_error' },
  no_match: { key: 'key-0', model: 'model-3' },
};

async function timeQueries(admin: AdminClient, count: number): Promise<Figures> {
  const figures: Figures = {};
  for (const [name, query] of Object.entries(PAGES)) {
    figures[`page_${name}_ms`] = await medianMs(async () => {
      const { records } = await admin.call('listRequests', { query });
      if ((records.length === 0) !== (name === 'no_match')) throw new Error(`the page ${name} is wrong`);
    });
  }
  const [all] = (await admin.call('getUsage')).rows;
  if (all?.requests !== count) throw new Error(`the rollups hold ${all?.requests} of ${count} records`);
  // A range that starts at noon, so that half a day of it is in no daily rollup.
  const since = new Date(Math.floor(Date.now() / DAY) * DAY - 28.5 * DAY + 30 * MINUTE).toISOString();
  for (const by of ['key,model', 'day', 'principal']) {
    const call = (): Promise<unknown> => admin.call('getUsage', { query: { by, since } });
    figures[`rollup_by_${by.replace(',', '_')}_ms`] = await medianMs(call);
  }
  figures.series_30d_ms = await medianMs(() => admin.call('getSeries', { query: { window: '30d' } }));
  return figures;
}

/** The live heap, after a collection, at each tenth of the way through an export of everything. */
async function measureExport(gateway: Gateway, count: number): Promise<Figures> {
  const inspector = await inspect(gateway);
  const heapsMb: number[] = [];
  const startMs = cpuMs(gateway.pid);
  let lines = 0;
  const read = async (): Promise<void> => {
    for await (const bytes of (await gateway.admin.call('exportRequests')).body ?? []) {
      for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) lines++;
      if (lines < ((heapsMb.length + 0.5) * count) / 10) continue;
      await inspector.collectGarbage();
      heapsMb.push(await inspector.heapMb());
    }
  };
  const export_peak_heap_mb = await inspector.peakHeapMb(read());
  if (lines !== count) throw new Error(`the export has ${lines} of ${count} records`);
  return {
    export_first_live_heap_mb: heapsMb[0] ?? Number.NaN,
    export_last_live_heap_mb: heapsMb.at(-1) ?? Number.NaN,
    export_peak_heap_mb,
    export_cpu_ms: cpuMs(gateway.pid) - startMs,
  };
}

async function fullLedger(settings: Settings): Promise<Figures> {
  const count = settings.quick ? 20_000 : 1_000_000;
  const stateDir = scratchDir();
  const filled = await fill(stateDir, count);
  const gateway = await startGateway({ stateDir, inspect: true });
  const read = { ...(await timeQueries(gateway.admin, count)), ...(await measureExport(gateway, count)) };
  await gateway.stop();
  const alone = { ...settings, peer: false };
  const [full, empty] = [await compare(small, alone, { stateDir }), await compare(small, alone)];
  return {
    ...filled,
    ...read,
    full_cpu_vs_floor: full.cpu_vs_floor ?? '',
    empty_cpu_vs_floor: empty.cpu_vs_floor ?? '',
  };
}

/** Rows written over the whole life of real requests' records: opened, settled, folded and deleted. */
async function rowsPerRequest(callers: number, count: number): Promise<number> {
  const provider = await startProvider();
  const traffic = small.traffic(1);
  await provider.play(traffic.reply);
  const gateway = await startRoute('direct', provider.origin, { customize: withHarness });
  const harness = harnessOf(gateway.url);
  await harness.call('countRows');
  const call = callerOf(gatewaySubject(gateway, 'direct'), traffic);
  const callInTurn = async (): Promise<void> => {
    for (let made = 0; made < count / callers; made++) await call();
  };
  await Promise.all(Array.from({ length: callers }, callInTurn));
  await untilSettled(gateway.admin);
  await harness.advance(31 * DAY);
  await harness.alarm();
  if ((await harness.query('SELECT id FROM records LIMIT 1')).length > 0) throw new Error('retention left records');
  return (await harness.state()).rowsWritten / count;
}

export const ledgerWorkloads: Workload[] = [
  { name: 'ledger', summary: 'queries, export and overhead with 1,000,000 records', run: fullLedger },
  {
    name: 'ledger-rows',
    summary: 'rows written to the ledger per request',
    run: async ({ quick }) => ({
      lone_rows_per_request: await rowsPerRequest(1, quick ? 128 : 1280),
      batched_rows_per_request: await rowsPerRequest(64, quick ? 128 : 6400),
    }),
  },
];
