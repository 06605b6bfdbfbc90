import { applyLoad } from '../measure/load.ts';
import { memoryDuring, rssGrowthMb } from '../measure/memory.ts';
import { callerOf, floorSubject, gatewaySubject } from '../measure/subject.ts';
import { startProvider } from '../rig/provider.ts';
import { checkRecords } from '../rig/records.ts';
import { type Route, startRoute } from '../rig/routes.ts';
import { startFloor } from '../rig/workerd.ts';
import { conversation } from '../traffic/requests.ts';
import { english } from '../traffic/texts.ts';
import { streamed } from '../traffic/traffic.ts';
import type { Workload } from '../workload.ts';
import { fromOllama } from './normalized.ts';

const GAP_MS = 100;

function manyStreams(name: string, route: Route, streams: number, seconds: number): Workload {
  return {
    name,
    summary: `${streams} ${route === 'normalized' ? 'streams from a runner' : 'streams'} open at once`,
    async run({ quick }) {
      const callers = quick ? streams / 10 : streams;
      const streamMs = quick ? 1000 : seconds * 1000;
      const chat = streamed('chat', conversation(english, 3, 650), streamMs / GAP_MS, GAP_MS);
      const traffic = route === 'normalized' ? fromOllama(chat) : chat;
      const provider = await startProvider();
      await provider.play(traffic.reply);
      const gateway = await startRoute(route, provider.origin, { inspect: true });
      const subject = gatewaySubject(gateway, route);
      const call = callerOf(subject, traffic);

      const open = new Set<object>();
      let mostOpen = 0;
      const countedCall = async (): Promise<void> => {
        const stream = {};
        await call({ onData: () => open.add(stream) });
        mostOpen = Math.max(mostOpen, open.size);
        open.delete(stream);
      };
      const load = { callers, durationMs: 0, rampMs: streamMs / 5 };
      const memory = await memoryDuring(gateway, () => applyLoad(countedCall, load));
      await checkRecords(gateway, subject.requestIds);

      const floor = await startFloor(provider.origin);
      const floorCall = callerOf(floorSubject(floor), traffic);
      const floor_rss_growth_mb = await rssGrowthMb(floor.pid, () => applyLoad(floorCall, load));
      return { completed: subject.requestIds.length, most_open_at_once: mostOpen, ...memory, floor_rss_growth_mb };
    },
  };
}

export const concurrencyWorkloads: Workload[] = [
  manyStreams('many-streams', 'direct', 1000, 8),
  manyStreams('normalized-many-streams', 'normalized', 200, 5),
];
