import type { Gateway } from '../rig/gateway.ts';
import { inspect } from '../rig/inspector.ts';
import { peakRssMb, resetPeakRss, rssMb, untilQuiet } from '../rig/process.ts';
import type { Figures } from '../workload.ts';

export async function rssGrowthMb(pid: number, work: () => Promise<unknown>): Promise<number> {
  await untilQuiet(pid);
  resetPeakRss(pid);
  const before = rssMb(pid);
  await work();
  await untilQuiet(pid);
  return peakRssMb(pid) - before;
}

/** What `work` costs in memory. Buffers inside the runtime's streams are in the process's figures, not the heap's. */
export async function memoryDuring(gateway: Gateway, work: () => Promise<unknown>): Promise<Figures> {
  const inspector = await inspect(gateway);
  const growth = rssGrowthMb(gateway.pid, work);
  const peak_heap_mb = await inspector.peakHeapMb(growth);
  return { peak_heap_mb, peak_rss_mb: peakRssMb(gateway.pid), rss_growth_mb: await growth };
}
