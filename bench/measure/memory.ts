import type { Gateway } from '../rig/gateway.ts';
import { inspect } from '../rig/inspector.ts';
import { peakRssMb, resetPeakRss, rssMb, untilQuiet } from '../rig/process.ts';
import type { Figures } from '../workload.ts';

/** What `work` costs in memory. Buffers inside the runtime's streams are in the process's figures, not the heap's. */
export async function memoryDuring(gateway: Gateway, work: () => Promise<unknown>): Promise<Figures> {
  const inspector = await inspect(gateway);
  await untilQuiet(gateway.pid);
  resetPeakRss(gateway.pid);
  const before = rssMb(gateway.pid);
  const peak_heap_mb = await inspector.peakHeapMb(work().then(() => untilQuiet(gateway.pid)));
  const peak_rss_mb = peakRssMb(gateway.pid);
  return { peak_heap_mb, peak_rss_mb, rss_growth_mb: peak_rss_mb - before };
}
