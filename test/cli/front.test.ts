import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startFront } from '../../src/cli/local/front.ts';

const MIB = 1024 * 1024;
const PIECE = randomBytes(64 * 1024);

/** The two ends of one connection through a front. The test plays workerd as well as the caller. */
async function connection() {
  const server = createServer({ allowHalfOpen: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const front = await startFront(0, server.address().port);
  const caller = connect({ host: '127.0.0.1', port: new URL(front.url).port, allowHalfOpen: true });
  const [workerd] = await once(server, 'connection');
  onTestFinished(async () => {
    for (const socket of [caller, workerd]) socket.destroy();
    server.close();
    await front.stop();
  });
  return { caller, workerd };
}

async function readToEnd(socket) {
  const chunks = [];
  await once(
    socket.on('data', (bytes) => chunks.push(bytes)),
    'end',
  );
  return Buffer.concat(chunks);
}

/** Writes until the other end takes no more. The front shares this event loop, so it has had its turns by then. */
async function fill(socket) {
  let pieces = 0;
  for (let idleTurns = 0; idleTurns < 200 && pieces * PIECE.length < 256 * MIB; await nextTurn()) {
    if (socket.writableLength) {
      idleTurns++;
    } else {
      socket.write(PIECE);
      pieces++;
      idleTurns = 0;
    }
  }
  return pieces * PIECE.length;
}

test("a caller's close reaches workerd as a reset", async () => {
  const { caller, workerd } = await connection();
  caller.end();
  expect(await once(workerd.resume(), 'error')).toMatchObject([{ code: 'ECONNRESET' }]);
});

test("a WebSocket's close comes after its last frames", async () => {
  const { caller, workerd } = await connection();
  workerd.write('HTTP/1.1 101 Switching Protocols\r\n\r\n');
  await once(caller, 'data');
  const sent = await fill(caller);
  caller.end();
  expect((await readToEnd(workerd)).length).toBe(sent);
});

test('a side that does not read holds the other back, and then gets every byte before the close', async () => {
  const { caller, workerd } = await connection();
  expect(await fill(caller)).toBeLessThan(128 * MIB);
  workerd.resume();
  await once(caller, 'drain');
  const sent = await fill(workerd);
  expect(sent).toBeLessThan(128 * MIB);
  workerd.end();
  expect((await readToEnd(caller)).equals(Buffer.alloc(sent, PIECE))).toBe(true);
});

test('a refusal reaches a caller who is still uploading when workerd resets the connection', async () => {
  const { caller, workerd } = await connection();
  await fill(caller);
  // The front has a write under way, which fails before it has read the refusal.
  workerd.write('HTTP/1.1 413 Content Too Large\r\n\r\n');
  workerd.resetAndDestroy();
  // As most clients do, this one reads only once its upload is over.
  await new Promise((written) => caller.write(Buffer.alloc(16 * MIB), written));
  expect(String(await readToEnd(caller))).toContain('413');
});

test('a refusal is not lost to a write that the front makes just after the reset', async () => {
  const { caller, workerd } = await connection();
  caller.write('POST ');
  await once(workerd, 'data');
  await nextTurn();
  caller.write('more');
  workerd.write('HTTP/1.1 413 Content Too Large\r\n\r\n');
  workerd.resetAndDestroy();
  expect(String(await readToEnd(caller))).toContain('413');
});
