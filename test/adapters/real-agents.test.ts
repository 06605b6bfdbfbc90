import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { isMissing } from '../support/engines.ts';
import { temporaryDir } from '../support/gateway.ts';
import { CLAUDE, CODEX } from './isolated/agents.ts';

const ROOT = join(import.meta.dirname, '../..');
const PATH = `${dirname(process.execPath)}:/usr/sbin:/usr/bin:/sbin:/bin`;
const ISOLATE = ['--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];

const noNamespace = !process.env.CI && spawnSync('unshare', [...ISOLATE, 'true'], { env: { PATH } }).status !== 0;

// The agents are other people's programs, so they get only loopback, an empty home and a clean environment.
test.skipIf(noNamespace || isMissing(CLAUDE) || isMissing(CODEX)).each(['claude', 'codex', 'clients'])(
  'isolated/%s.inside.ts passes in a network namespace',
  async (name) => {
    const HOME = temporaryDir();
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/adapters/isolated/vitest.config.ts'];
    const { all, exitCode } = await execa('unshare', [...ISOLATE, process.execPath, ...vitest, name], {
      cwd: ROOT,
      env: { PATH, HOME, CLOUDFLARE_CF_FETCH_ENABLED: 'false', WRANGLER_SEND_METRICS: 'false' },
      extendEnv: false,
      all: true,
      reject: false,
      timeout: 280_000,
      killDescendants: true,
    });
    rmSync(HOME, { recursive: true, force: true });
    expect(exitCode, all).toBe(0);
  },
  300_000,
);
