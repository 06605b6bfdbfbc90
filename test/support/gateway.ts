// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { startRuntime } from '../../src/cli/local/runtime.ts';
import { adminClient } from '../../src/client/admin.ts';
import { send, until } from './http.ts';

export const ADMIN_TOKEN = 'test-admin-token-0123456789';

export const temporaryDir = () => mkdtempSync(join(tmpdir(), 'iop-test-'));

/**
 * The real bundle in workerd, with a catalog applied and a key made.
 * Options: catalog, secrets, customize (see startRuntime), and stateDir, port and key to start one again.
 * As in `iop dev`, callers go through the front; with `front: false` they reach workerd's own socket.
 */
export async function startGateway(options = {}) {
  const stateDir = options.stateDir ?? temporaryDir();
  const logs = [];
  const runtime = await startRuntime({
    port: options.port ?? 0,
    front: options.front ?? true,
    stateDir,
    secrets: { IOP_ADMIN_TOKEN: ADMIN_TOKEN, ...options.secrets },
    customize: options.customize,
    onLog: (level, message) => {
      logs.push(message);
      if (process.env.IOP_TEST_LOGS) console.error(level, message);
    },
  });
  const { url } = runtime;
  const admin = adminClient(url, ADMIN_TOKEN);
  const newKey = async (name, settings = {}) => (await admin.call('createKey', { body: { name, ...settings } })).key;
  const key = options.key ?? (await newKey('test'));

  const gateway = {
    url,
    key,
    admin,
    logs,
    stateDir,
    runtime,
    newKey,
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey: key, maxRetries: 0 }),
    anthropic: new Anthropic({ baseURL: url, apiKey: key, maxRetries: 0 }),

    async apply(catalog) {
      const { version } = await admin.call('getCatalog');
      return admin.call('applyCatalog', { body: { base_version: version, catalog } });
    },

    /** POSTs to /v1/PATH. Takes the options of `send`, and `key`. */
    post: (path, body, { key: token = key, headers, ...rest } = {}) =>
      send(`${url}/v1/${path}`, { body, headers: { authorization: `Bearer ${token}`, ...headers }, ...rest }),

    chat: (model, fields = {}, sendOptions = {}) =>
      gateway.post('chat/completions', { model, messages: [{ role: 'user', content: 'hi' }], ...fields }, sendOptions),

    /** The record of a reply (or of a request id), once it has ended. */
    recordOf(reply) {
      const id = reply.headers?.get?.('x-iop-request-id') ?? reply.headers?.['x-iop-request-id'] ?? reply;
      return until(`the record ${id} to end`, async () => {
        const record = await admin.call('getRequest', { params: { id } }).catch(() => undefined);
        return record?.outcome === 'running' ? undefined : record;
      });
    },

    async stop() {
      await runtime.stop();
      if (!options.stateDir) rmSync(stateDir, { recursive: true, force: true });
    },
  };
  if (options.catalog) await gateway.apply(options.catalog);
  return gateway;
}
