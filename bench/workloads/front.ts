import { loneLatenciesMs } from '../measure/latency.ts';
import { applyLoad } from '../measure/load.ts';
import { callerOf, gatewaySubject } from '../measure/subject.ts';
import { behindFront } from '../rig/front.ts';
import { cpuMs, untilQuiet } from '../rig/process.ts';
import { startProvider } from '../rig/provider.ts';
import { startRoute } from '../rig/routes.ts';
import type { Figures, Settings, Workload } from '../workload.ts';
import { small } from './core.ts';

const PACES = {
  full: { loadMs: 4000, loneCalls: 300 },
  quick: { loadMs: 500, loneCalls: 30 },
};

async function run({ quick }: Settings): Promise<Figures> {
  const { loadMs, loneCalls } = PACES[quick ? 'quick' : 'full'];
  const provider = await startProvider();
  const gateway = await startRoute('direct', provider.origin);
  const bare = gatewaySubject(gateway, 'direct');
  const fronted = gatewaySubject(await behindFront(gateway), 'direct');
  const traffic = small.traffic(1);
  await provider.play(traffic.reply);

  const load = (): Promise<number> =>
    applyLoad(callerOf(fronted, traffic), { callers: small.callers, durationMs: loadMs, rampMs: 0 });
  // The first load only warms both processes.
  await load();
  const cpuBeforeMs = cpuMs(fronted.target.pid);
  const requests = await load();
  const frontCpuMs = (cpuMs(fronted.target.pid) - cpuBeforeMs) / requests;

  await untilQuiet(gateway.pid);
  const [bareMs = Number.NaN, frontedMs = Number.NaN] = await loneLatenciesMs([bare, fronted], provider, traffic, {
    calls: loneCalls,
    delayMs: 0,
  });
  return { front_cpu_ms: frontCpuMs, front_added_ms: frontedMs - bareMs, latency_without_front_ms: bareMs };
}

export const front: Workload = {
  name: 'front',
  summary: 'what the TCP front of `iop dev` adds to a small call; no other workload has it',
  run,
};
