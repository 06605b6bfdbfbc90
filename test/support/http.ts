// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { once } from 'node:events';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Polls until `read` gives something truthy, and returns it. */
export async function until(what, read, timeoutMs = 15_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(15)) {
    const value = await read();
    if (value) return value;
  }
  throw new Error(`Timed out waiting for ${what}`);
}

/** A loopback server; `stop` also cuts its open connections. */
export async function listen(handler, port = 0) {
  const server = http.createServer({ keepAliveTimeout: 120_000 }, handler);
  await once(server.listen({ port, host: '127.0.0.1', backlog: 2048 }), 'listening');
  return {
    server,
    port: server.address().port,
    origin: `http://127.0.0.1:${server.address().port}`,
    stop: () => new Promise((closed) => server.close(closed).closeAllConnections()),
  };
}

export async function freePort() {
  const { port, stop } = await listen(() => {});
  await stop();
  return port;
}

/**
 * One request with nothing added or decoded on the way. A body that is not text or bytes is sent as JSON.
 * `onData(textSoFar, hangUp)` sees each chunk; `complete` is true only for a clean end.
 */
export function send(url, { method = 'POST', body, headers, onData, signal } = {}) {
  return new Promise((resolve) => {
    const chunks = [];
    const reply = { status: 0, headers: {}, complete: false };
    const finish = () => {
      const bytes = Buffer.concat(chunks);
      resolve({ ...reply, bytes, text: bytes.toString(), json: () => JSON.parse(bytes.toString()) });
    };
    const options = { method, signal, agent: false, headers: { 'content-type': 'application/json', ...headers } };
    const request = http.request(url, options, (response) => {
      Object.assign(reply, { status: response.statusCode, headers: response.headers });
      response.on('data', (chunk) => {
        chunks.push(chunk);
        onData?.(Buffer.concat(chunks).toString(), () => request.destroy());
      });
      response.on('error', () => {});
      response.on('close', () => {
        reply.complete = response.complete;
        finish();
      });
    });
    request.on('error', () => reply.status || finish());
    request.end(typeof body === 'object' && !(body instanceof Uint8Array) ? JSON.stringify(body) : body);
  });
}
