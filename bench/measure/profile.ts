import { mkdirSync, writeFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { join } from 'node:path';

const SHOWN_FUNCTIONS = 40;
const DIR = join(import.meta.dirname, '../../.cache/profiles');

/** Prints the functions with the most samples of their own, and saves the whole profile for Chrome's DevTools. */
export function reportProfile(name: string, profile: Profiler.Profile): void {
  const labels = new Map<number, string>();
  const label = ({ callFrame: { functionName, url, lineNumber } }: Profiler.ProfileNode): string =>
    `${functionName || '(anonymous)'}${url ? `  ${url.split('/').at(-1)}:${lineNumber + 1}` : ''}`;
  const parents = new Map(profile.nodes.flatMap((node) => (node.children ?? []).map((child) => [child, node])));
  for (const node of profile.nodes) {
    const { url, functionName } = node.callFrame;
    const caller = parents.get(node.id);
    // A native function such as `get` says little without its caller.
    const isNative = !url && !functionName.startsWith('(');
    labels.set(node.id, isNative && caller ? `${label(node)} < ${label(caller)}` : label(node));
  }
  const samples = profile.samples ?? [];
  const ranked = [...Map.groupBy(samples, (id) => labels.get(id))].sort(([, a], [, b]) => b.length - a.length);
  for (const [text, hits] of ranked.slice(0, SHOWN_FUNCTIONS)) {
    console.error(`  ${((100 * hits.length) / samples.length).toFixed(1).padStart(5)}%  ${text}`);
  }
  mkdirSync(DIR, { recursive: true });
  writeFileSync(join(DIR, `${name}.cpuprofile`), JSON.stringify(profile));
  console.error(`  ${samples.length} samples, saved as .cache/profiles/${name}.cpuprofile\n`);
}
