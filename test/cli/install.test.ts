import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { copyOfProject, folder, iop, jsonOf, startDev } from './support/cli.ts';

const INSTALL_TIMEOUT_MS = 600_000;
const npm = (cwd, ...args) => execa('npm', [...args, '--prefer-offline', '--no-audit', '--no-fund'], { cwd });

let repository;

beforeAll(async () => {
  repository = copyOfProject();
  const git = (...args) =>
    execa('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd: repository });
  await git('init', '-q');
  await git('add', '--all');
  await git('commit', '-q', '--no-gpg-sign', '--no-verify', '-m', 'Snapshot');
});

async function tarball() {
  const destination = folder();
  await npm(repository, 'pack', '--pack-destination', destination);
  return join(destination, readdirSync(destination)[0]);
}

test.each([
  ['the tarball', tarball],
  ['a git URL', () => `git+file://${repository}`],
])(
  'installed from %s, it serves a reply and the console, runs a runner and passes a dry run',
  async (_, source) => {
    const cwd = folder({
      'package.json': '{}',
      'own.toml': 'providers.own.type = "runner"\nmodels.shout.targets = [{ provider = "own" }]',
      'box.toml': 'backends.shout = { adapter = "command", command = ["tr", "a-z", "A-Z"] }',
    });
    await npm(cwd, 'install', await source());
    const installed = { cwd, bin: join(cwd, 'node_modules/.bin/iop') };
    const packageFiles = () => readdirSync(join(cwd, 'node_modules/iop-gateway'), { recursive: true });
    const before = packageFiles();

    const dev = await startDev([], installed);
    expect((await dev.chat('demo')).json().choices[0].message.content).toContain('demo provider');
    const page = await (await fetch(`${dev.url}/console`)).text();
    const script = new URL(/<script[^>]* src="([^"]+)"/.exec(page)[1], `${dev.url}/console/`);
    expect((await send(script, { method: 'GET' })).headers['content-type']).toContain('javascript');

    await jsonOf(iop('apply own.toml --json', installed));
    const { token } = await jsonOf(iop('runners create box --provider own --json', installed));
    const runner = iop('runner --config box.toml', {
      ...installed,
      env: { IOP_URL: dev.url, IOP_RUNNER_TOKEN: token },
    });
    await runner.prints('stderr', 'connected to the provider own');
    expect((await dev.chat('shout')).json().choices[0].message.content).toBe('HI');
    runner.kill();
    await Promise.all([runner, dev.stop()]);

    expect((await jsonOf(iop('deploy --dry-run --config own.toml --json', installed))).problems).toEqual([]);
    expect(packageFiles(), 'a global install may be read-only').toEqual(before);
  },
  INSTALL_TIMEOUT_MS,
);
