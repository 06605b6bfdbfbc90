// A program of its own, which run-guard.ts starts after the runner has died. Its argument lists the runs left open.
import { rm } from 'node:fs/promises';
import { startTimeOf } from './process-table.ts';
import { ProcessTree } from './process-tree.ts';
import type { OpenRun } from './run-guard.ts';

async function cleanUp({ mark, program, folder }: OpenRun): Promise<void> {
  const idWasReused = program && ![0, program.startedAt].includes(startTimeOf(program.pid));
  await new ProcessTree({ mark, program: idWasReused ? undefined : program }).kill();
  await rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

const runs: OpenRun[] = JSON.parse(process.argv[2] ?? '[]');
await Promise.allSettled(runs.map(cleanUp));
