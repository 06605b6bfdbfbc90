// Walks the way to each provider, hop by hop, and says what to do about the first one that fails.
import type { DoctorCheck } from '../../protocol/admin/providers.ts';
import { type OpenAiProvider, secretNames } from '../../protocol/catalog.ts';
import { isLoopback } from '../../protocol/hosts.ts';
import type { Routes } from '../catalog/routes.ts';
import type { Env } from '../env.ts';
import type { ErrorCode } from '../errors.ts';
import { connectedRunners } from '../runners/presence.ts';
import { secretValue } from './bindings.ts';
import { inTurns } from './in-turns.ts';
import { type Probe, probe } from './probe.ts';
import { checkStreaming } from './stream-check.ts';

const PROBE_TIMEOUT_MS = 10_000;

type Finding = Omit<DoctorCheck, 'provider'>;

const pass = (check: Finding['check'], detail: string): Finding => ({ check, result: 'pass', detail, fix: null });
const fail = (check: Finding['check'], detail: string, fix: string): Finding => ({
  check,
  result: 'fail',
  detail,
  fix,
});

const startRunner = (name: string): string =>
  `Make a token with "iop runners create NAME --provider ${name}", then start "iop runner" on that machine.`;

const FIXES: Partial<Record<ErrorCode, string>> = {
  tunnel_unreachable: 'Start cloudflared on the GPU machine, and check that the hostname is routed to its tunnel.',
  tunnel_access_denied:
    'Set `access` to a service token that has not expired, and give the application a policy with the action Service Auth.',
  provider_timeout: 'Check that the engine has finished loading, and that no firewall drops the connection.',
};

function checkSecrets(env: Env, provider: OpenAiProvider): Finding[] {
  return secretNames(provider).map((name) =>
    secretValue(env, name)
      ? pass('secrets', `${name} is set.`)
      : fail('secrets', `The secret ${name} is not set.`, `Run "iop secrets set ${name}"; in iop dev, export it.`),
  );
}

function checkReachable(name: string, { status, error, latencyMs }: Probe): Finding {
  if (error) {
    const fix = error.code === 'no_runner' ? startRunner(name) : FIXES[error.code];
    return fail('reachable', error.message, fix ?? 'Start the engine, and check its address and port.');
  }
  const detail = `Asked for its models, it answered ${status} in ${latencyMs} ms.`;
  if (status === 200) return pass('reachable', detail);
  if (status === 401 || status === 403)
    return fail('reachable', detail, "Set `api_key_secret` to the engine's API key.");
  const fix = status === 503 ? 'Wait for the engine to load its model.' : 'Check the URL: it usually ends in /v1.';
  return fail('reachable', detail, fix);
}

async function checkProtected(env: Env, name: string, provider: OpenAiProvider): Promise<Finding> {
  const { api_key_secret: _key, access: _access, ...anonymous } = provider;
  const { status, error, viaCloudflare } = await probe(env, name, anonymous, PROBE_TIMEOUT_MS);
  const addAccess = 'Put a Cloudflare Access application with a Service Auth policy on the hostname, and set `access`.';
  if (status === 200) {
    const detail = 'It is open with no credentials: anyone who learns the hostname can use it.';
    const isLocal = isLoopback(new URL(provider.url as string).hostname) && !provider.access && !viaCloudflare;
    return isLocal ? pass('protected', 'It is on this machine.') : fail('protected', detail, addAccess);
  }
  if (error?.code === 'tunnel_access_denied') return pass('protected', 'Access refuses a request with no credentials.');
  if (!provider.access) return pass('protected', 'It refuses a request with no credentials.');
  const detail = "Access is not enforced. An engine's own key leaves some of its administrative endpoints open.";
  return fail('protected', detail, addAccess);
}

function checkModel(served: string, offered: string[], answersToAnyName: boolean, fix: string): Finding {
  if (offered.includes(served) || offered.includes(`${served}:latest`)) return pass('model', `It serves ${served}.`);
  const detail = `It does not list ${served}. It lists: ${offered.slice(0, 20).join(', ') || 'nothing'}.`;
  return { ...fail('model', detail, fix), result: answersToAnyName ? 'warn' : 'fail' };
}

async function examineServer(env: Env, name: string, provider: OpenAiProvider, served: string[]): Promise<Finding[]> {
  const findings = checkSecrets(env, provider);
  if (findings.some(({ result }) => result === 'fail')) return findings;
  const listing = await probe(env, name, provider, PROBE_TIMEOUT_MS);
  findings.push(checkReachable(name, listing));
  if (listing.status !== 200) return findings;
  if (provider.url && !provider.vpc) findings.push(await checkProtected(env, name, provider));

  const offered = listing.models.map(({ id }) => id);
  const fix = "Set the target's `model` to a name that it lists.";
  const models = served.map((model) => checkModel(model, offered, provider.engine === 'llamacpp', fix));
  const usable = served.find((_, index) => models[index]?.result !== 'fail');
  return [...findings, ...models, ...(usable ? [await checkStreaming(env, name, provider, usable)] : [])];
}

async function examineRunners(env: Env, name: string, served: string[]): Promise<Finding[]> {
  const runners = (await connectedRunners(env, name)).filter(({ draining }) => !draining);
  if (runners.length === 0) return [fail('runner', 'No runner is connected.', startRunner(name))];
  const offered = [
    ...new Set(
      runners.flatMap(({ backends }) => backends.flatMap((backend) => [backend.name, backend.alias ?? backend.name])),
    ),
  ];
  const fix = "Add that backend to runner.toml, or set the target's `model` to one that is listed.";
  return [
    pass('runner', `Runners connected: ${runners.length}.`),
    ...served.map((model) => checkModel(model, offered, false, fix)),
  ];
}

export async function examineProviders(env: Env, routes: Routes): Promise<DoctorCheck[]> {
  const examinations = await inTurns(Object.entries(routes.catalog.providers), async ([name, provider]) => {
    const served = [...new Set(routes.servedBy(name).map(({ target }) => target.servedModel))];
    const findings = await (provider.type === 'runner'
      ? examineRunners(env, name, served)
      : examineServer(env, name, provider, served));
    return findings.map((finding) => ({ provider: name, ...finding }));
  });
  return examinations.flat();
}
