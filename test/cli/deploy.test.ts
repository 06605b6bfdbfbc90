import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startRuntime } from '../../src/cli/local/runtime.ts';
import { freePort } from '../support/http.ts';
import { BIN, catalogText, failureOf, folder, iop, jsonOf, ROOT, run } from './support/cli.ts';

const VPC_CATALOG = catalogText('http://10.0.0.5:8000/v1', { provider: 'vpc = "GPU_NET"' });
const TUNNEL_ID = '550e8400-e29b-41d4-a716-446655440000';

/** A folder whose deploys go to a stand-in for wrangler, and the account that it keeps. */
function project(catalog, account = {}) {
  const cwd = folder({ 'iop.toml': catalog });
  const file = join(folder(), 'account.json');
  const TMPDIR = folder();
  const read = () => JSON.parse(readFileSync(file, 'utf8'));
  const write = (state) => writeFileSync(file, JSON.stringify(state));
  write({ workers: {}, url: 'http://127.0.0.1:1', ...account });
  const env = { IOP_WRANGLER: join(ROOT, 'test/cli/support/wrangler-stand-in.mjs'), ACCOUNT_FILE: file, TMPDIR };
  return {
    cwd,
    workers: () => read().workers,
    change: (changes) => write({ ...read(), ...changes }),
    leftovers: () => readdirSync(TMPDIR),
    cli: (args, options = {}) => iop(args, { cwd, ...options, env: { ...env, ...options.env } }),
  };
}

describe('a dry run, with the real wrangler and no account', () => {
  test("takes the built Worker with its own queues and the catalog's VPC binding, and writes nothing", async () => {
    const cwd = folder({ 'iop.toml': VPC_CATALOG });
    const result = await iop(`deploy --dry-run --name staging --vpc GPU_NET=tunnel:${TUNNEL_ID} --json`, { cwd });
    expect(await jsonOf(result)).toEqual({ name: 'staging', dry_run: true, secrets: [], problems: [] });
    for (const binding of ['staging-runs', 'staging-ledger-retries', 'GPU_NET', 'LEDGER'])
      expect(result.stderr).toContain(binding);
    expect(readdirSync(cwd)).toEqual(['iop.toml']);
  });
});

describe('deploys, with a stand-in for wrangler', () => {
  const catalog = `[providers.box]\ntype = "openai"\nvia = "runner"\napi_key_secret = "GPU_KEY"
    [models.m]\ntargets = [{ provider = "box" }]`;
  let site;
  let port;
  let runtime;
  const stateDir = folder();

  /** Plays Cloudflare's part: runs the Worker with the secrets that were uploaded, some time after the upload. */
  async function goLive(deploying) {
    await deploying.prints('stderr', 'Uploaded');
    await deploying.prints('stderr', 'Waiting for http');
    await runtime?.stop();
    runtime = await startRuntime({ port, stateDir, secrets: site.workers().iop.secrets });
    return deploying;
  }

  beforeAll(async () => {
    port = await freePort();
    site = project(catalog, { url: `http://127.0.0.1:${port}` });
  });
  afterAll(() => runtime?.stop());

  test('a missing secret stops it before anything is uploaded', async () => {
    expect(await failureOf(site.cli('deploy'))).toContain('not in the environment: GPU_KEY');
    expect(site.workers()).toEqual({});
  });

  test('a first deploy that fails halfway is finished by the next, with the same token', async () => {
    site.change({ failsAfterUpload: true });
    expect(await failureOf(site.cli('deploy', { env: { GPU_KEY: 'gpu-canary', OTHER: 'x' } }))).toContain(
      'safe to run',
    );
    const { secrets, argv } = site.workers().iop;
    expect(secrets).toEqual({ GPU_KEY: 'gpu-canary', IOP_ADMIN_TOKEN: expect.stringMatching(/^\w{48,}$/) });
    expect(argv.join(' ')).not.toContain('canary');

    site.change({ failsAfterUpload: false });
    const { stdout, stderr } = await goLive(site.cli('deploy --json'));
    expect(JSON.parse(stdout)).toMatchObject({ ok: true, version: 1, published: true });
    expect(JSON.parse(stdout).checks).toContainEqual(expect.objectContaining({ provider: 'box', result: 'fail' }));
    expect(stdout + stderr).not.toContain(secrets.IOP_ADMIN_TOKEN);
    expect(site.workers().iop.secrets).toEqual(secrets);
    expect(site.leftovers()).toEqual([]);
  });

  test('its private env file is all that other commands need', async () => {
    expect(statSync(join(site.cwd, '.iop/deploy/iop.env')).mode & 0o777).toBe(0o600);
    const line = `. .iop/deploy/iop.env && '${process.execPath}' '${BIN}' keys create ci --json`;
    expect((await jsonOf(run('sh', ['-c', line], { cwd: site.cwd }))).name).toBe('ci');
  });

  test('a repeat changes no secret and no catalog version', async () => {
    const before = site.workers().iop;
    const { stdout } = await site.cli('deploy', {
      env: { GPU_KEY: 'a-local-value', IOP_ADMIN_TOKEN: 'of-another-gateway' },
    });
    expect(stdout).toContain('already has this catalog, as version 1');
    expect(site.workers().iop).toMatchObject({ secrets: before.secrets, deploys: before.deploys + 1 });
  });

  test('secrets set takes the value from stdin, and only for a Worker that exists', async () => {
    await jsonOf(site.cli('secrets set GPU_KEY --json', { input: 'rotated\r\n' }));
    expect(site.workers().iop.secrets.GPU_KEY).toBe('rotated');
    expect(await failureOf(site.cli('secrets set GPU_KEY'))).toContain('No value');
    expect(await failureOf(site.cli('secrets set GPU_KEY --name other', { input: 'x' }))).toContain(
      'no Worker named other',
    );
    expect(await failureOf(site.cli('secrets set sk-canary', { input: 'x' }))).not.toContain('canary');
  });

  test('a lost admin token is replaced only when asked', async () => {
    const lost = site.workers().iop.secrets.IOP_ADMIN_TOKEN;
    rmSync(join(site.cwd, '.iop'), { recursive: true });
    expect(await failureOf(site.cli('deploy'))).toContain('--new-admin-token');
    expect((await goLive(site.cli('deploy --new-admin-token'))).stdout).toContain('as version 1');
    const { IOP_ADMIN_TOKEN } = site.workers().iop.secrets;
    expect(IOP_ADMIN_TOKEN).not.toBe(lost);
    expect(readFileSync(join(site.cwd, '.iop/deploy/iop.env'), 'utf8')).toContain(IOP_ADMIN_TOKEN);
  });

  test('the name and VPC bindings are remembered', async () => {
    const { cli, workers } = project(VPC_CATALOG, { url: `http://127.0.0.1:${await freePort()}` });
    expect(await failureOf(cli('deploy'))).toContain('--vpc GPU_NET=service:ID');
    expect(await failureOf(cli('deploy --name lab --vpc GPU_NET=service:abc --wait 0'))).toContain(
      'but not its catalog',
    );
    await cli('deploy --wait 0');
    expect(workers().lab).toMatchObject({
      deploys: 2,
      config: { vpc_services: [{ binding: 'GPU_NET', service_id: 'abc' }] },
    });
  });

  test("a loopback provider, someone else's Worker and no sign-in are each refused", async () => {
    expect(await failureOf(project(catalogText('http://127.0.0.1:8000/v1')).cli('deploy'))).toContain(
      'cannot reach 127.0.0.1',
    );
    const taken = project(catalog, { workers: { iop: { secrets: { GPU_KEY: 'x' }, deploys: 1 } } });
    expect(await failureOf(taken.cli('deploy'))).toContain('a deploy would replace it');
    expect(taken.workers().iop.deploys).toBe(1);
    expect(await failureOf(project(catalog, { signedOut: true }).cli('deploy'))).toContain('wrangler login');
  });
});
