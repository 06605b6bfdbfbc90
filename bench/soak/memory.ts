import { inspect } from '../rig/inspector.ts';
import { rssMb, untilQuiet } from '../rig/process.ts';
import type { Cluster } from './cluster.ts';
import type { Findings } from './findings.ts';

export interface Memory {
  /** After a full collection. */
  heap_mb: number;
  rss_mb: number;
  runners_rss_mb: number;
}

/** A process's size also follows its allocator and its uncollected garbage, so its bound is looser than the heap's. */
const MAX_GROWTH_MB: Memory = { heap_mb: 4, rss_mb: 128, runners_rss_mb: 192 };

export async function readMemory({ gateway, runners }: Cluster): Promise<Memory> {
  await untilQuiet(gateway.pid);
  const rss_mb = rssMb(gateway.pid);
  const inspector = await inspect(gateway);
  await inspector.collectGarbage();
  const heap_mb = await inspector.heapMb();
  inspector.close();
  const runners_rss_mb = runners.reduce((sum, runner) => sum + rssMb(runner.process.pid ?? 0), 0);
  return { heap_mb, rss_mb, runners_rss_mb };
}

export function checkFlat(before: Memory, after: Memory, findings: Findings): void {
  for (const [name, limit] of Object.entries(MAX_GROWTH_MB) as [keyof Memory, number][]) {
    if (after[name] - before[name] > limit) findings.add('memory grew', `${name}: ${before[name]} to ${after[name]}`);
  }
}
