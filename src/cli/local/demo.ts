import { Catalog } from '../../protocol/catalog.ts';
import { RunnerConfig } from '../../runner/index.ts';

export function demoCatalog(providerUrl: string): Catalog {
  return Catalog.parse({
    providers: { demo: { type: 'openai', url: providerUrl }, 'demo-runner': { type: 'runner' } },
    models: { demo: { targets: [{ provider: 'demo' }] }, 'demo-runner': { targets: [{ provider: 'demo-runner' }] } },
  });
}

/** Its one backend shouts the prompt back. */
export function demoRunnerConfig(): RunnerConfig {
  const shout = "process.stdin.setEncoding('utf8').on('data', (text) => process.stdout.write(text.toUpperCase()))";
  return RunnerConfig.parse({
    backends: { 'demo-runner': { adapter: 'command', command: [process.execPath, '-e', shout], concurrency: 4 } },
  });
}
