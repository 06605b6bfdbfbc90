import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { TLSSocket } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway, temporaryDir } from '../support/gateway.ts';
import { freePort, listen } from '../support/http.ts';
import { spawnRunner } from '../support/runner.ts';
import { ask, contentOf, runnerCatalog } from './support.ts';

function certificateForLocalhost() {
  const dir = temporaryDir();
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const flags = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem';
  execFileSync('openssl', flags.split(' '), { cwd: dir, stdio: 'ignore' });
  const path = join(dir, 'cert.pem');
  return { path, cert: readFileSync(path), key: readFileSync(join(dir, 'key.pem')) };
}

/** Leads every tunnel to the gateway, and ends its TLS as Cloudflare would. */
async function startProxy(gateway, { cert, key }) {
  const proxy = await listen((_, response) => response.writeHead(405).end());
  proxy.server.on('connect', (_, socket) => {
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const near = new TLSSocket(socket, { isServer: true, cert, key });
    const far = connect(Number(new URL(gateway.url).port), '127.0.0.1');
    near.pipe(far).pipe(near);
    for (const end of [near, far]) end.on('error', () => {});
  });
  return proxy;
}

test.skipIf(!process.allowedNodeEnvironmentFlags.has('--use-env-proxy'))(
  'a runner reaches a gateway that only a proxy leads to',
  async () => {
    const gateway = await startGateway({ catalog: runnerCatalog({ p: {} }) });
    onTestFinished(() => gateway.stop());
    const certificate = certificateForLocalhost();
    const proxy = await startProxy(gateway, certificate);
    onTestFinished(proxy.stop);

    const runner = await spawnRunner(gateway, {
      providers: ['p'],
      url: `https://localhost:${await freePort()}`,
      config: { backends: { b: { adapter: 'command', command: ['cat'] } } },
      env: {
        NODE_USE_ENV_PROXY: '1',
        NODE_EXTRA_CA_CERTS: certificate.path,
        HTTPS_PROXY: proxy.origin,
        https_proxy: undefined,
        NO_PROXY: undefined,
        no_proxy: undefined,
      },
    });
    onTestFinished(() => runner.stop());
    expect(contentOf(await ask(gateway, 'p', 'by proxy'))).toBe('by proxy');
  },
);
