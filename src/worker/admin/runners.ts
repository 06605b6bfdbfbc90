import { newToken, sha256Hex } from '../credentials.ts';
import { GatewayError } from '../errors.ts';
import { connectedRunners, registryOf } from '../runners/stubs.ts';
import { RUNNER_TOKEN_PREFIX } from './runner-sockets.ts';
import { type AdminApp, serve } from './serve.ts';

export function serveRunners(app: AdminApp): void {
  serve(app, 'listRunners', async ({ env }) => {
    const runners = (await registryOf(env).list()).map(async ({ id, ...token }) => {
      const connections = await Promise.all(token.providers.map((provider) => connectedRunners(env, provider, id)));
      return { ...token, connections: connections.flat() };
    });
    return { runners: await Promise.all(runners) };
  });

  serve(app, 'createRunner', async ({ env, body }) => {
    const { name } = body;
    const providers = [...new Set(body.providers)];
    const token = newToken(RUNNER_TOKEN_PREFIX);
    if (!(await registryOf(env).create(name, providers, await sha256Hex(token)))) {
      throw new GatewayError('conflict', `There is already a runner named "${name}". Revoke it, or pick another name.`);
    }
    return { name, providers, token };
  });

  serve(app, 'revokeRunner', async ({ env, params: { name } }) => {
    if (await registryOf(env).revoke(name)) return { name };
    throw new GatewayError('not_found', `There is no runner named ${JSON.stringify(name)}.`);
  });
}
