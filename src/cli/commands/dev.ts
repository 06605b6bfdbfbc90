import type { Command } from 'commander';
import { reasonOf } from '../errors.ts';
import { examples } from '../help.ts';
import { printBanner } from '../local/banner.ts';
import { LOCAL_DIR } from '../local/private-files.ts';
import { announce } from '../local/running.ts';
import type { DevOptions } from '../local/session.ts';
import { stopRequested } from '../local/signals.ts';
import { show, warn } from '../output.ts';
import { parsePort } from '../values/number.ts';

async function dev(options: DevOptions & { json?: boolean }): Promise<void> {
  const stopped = stopRequested();
  // The runtime takes a second to load, which --help should not wait for.
  const { DevSession } = await import('../local/session.ts');
  const session = new DevSession(options);
  try {
    const started = await Promise.race([session.start(), stopped]);
    if (!started) return;
    try {
      announce(started.dev);
    } catch (error) {
      warn(`other commands will need IOP_URL and IOP_ADMIN_TOKEN. ${reasonOf(error)}`);
    }
    show(options, started.dev, () => printBanner(started.dev, started.served, session.catalogFile));
    await stopped;
  } finally {
    await session.stop();
  }
}

export function define(command: Command): void {
  command
    .option('-c, --config <file>', 'the catalog (default: iop.toml, or a demo until there is one)')
    .option('--runner <file>', 'backends and tunnels for runner-served providers (default: runner.toml)')
    .option('-p, --port <n>', 'the port on 127.0.0.1; 0 picks a free one', parsePort, 8787)
    .option('--state <dir>', 'where keys, records and tokens are kept', LOCAL_DIR)
    .option('-q, --quiet', 'print no line per request')
    .option('--json', 'once ready, print {"url","admin_token","api_key"} as the only line on stdout')
    .action(dev);
  examples(command, 'iop dev', 'GPU_A_KEY=secret iop dev --config staging.toml', 'iop dev --port 0 --json');
}
