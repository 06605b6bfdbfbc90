import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { installPackages } from './packages.ts';
import { startScript, type Target } from './workerd.ts';

const PACKAGE = '@portkey-ai/gateway';
const VERSION = '1.15.2';
const DIR = join(import.meta.dirname, `../../.cache/portkey-${VERSION}`);
const WORKER = join(DIR, 'worker.js');

export const PEER = `${PACKAGE} ${VERSION} on workerd`;

/**
 * Portkey's source exports its Hono app as a Worker, but the package holds only that app followed by a Node launcher.
 * Cutting the launcher off gives the Worker back.
 */
function withoutLauncher(bundle: string): string {
  const launcher = /(\w+)\.delete\("\/v1\/\*",\w+,\w+\);(?=const \w+=process\.argv)/.exec(bundle);
  if (!launcher) throw new Error(`${PACKAGE} is not laid out as version ${VERSION} was; use --no-peer`);
  return `${bundle.slice(0, launcher.index + launcher[0].length)}export default ${launcher[1]};`;
}

async function install(): Promise<void> {
  installPackages(DIR, { [PACKAGE]: VERSION });
  const contents = withoutLauncher(readFileSync(join(DIR, 'node_modules', PACKAGE, 'build/start-server.js'), 'utf8'));
  await build({
    stdin: { contents, resolveDir: DIR },
    outfile: WORKER,
    bundle: true,
    format: 'esm',
    platform: 'node',
    conditions: ['workerd', 'worker', 'browser'],
    banner: { js: 'import { createRequire } from "node:module"; const require = createRequire("/");' },
    logLevel: 'error',
  });
}

/** Portkey, with no keys and no ledger. */
export async function startPeer(providerUrl: string): Promise<Target> {
  if (!existsSync(WORKER)) await install();
  const headers = {
    authorization: 'Bearer none',
    'x-portkey-provider': 'openai',
    'x-portkey-custom-host': providerUrl,
  };
  return {
    ...(await startScript(readFileSync(WORKER, 'utf8'), () => ({ compatibilityFlags: ['nodejs_compat'] }))),
    headers,
  };
}
