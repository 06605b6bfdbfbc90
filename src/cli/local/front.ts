import { once } from 'node:events';
import { type AddressInfo, createServer, Socket } from 'node:net';

const LOOPBACK = '127.0.0.1';
/** Node's default of 511 would make some of a burst of callers wait a second to connect. The kernel may lower it. */
const BACKLOG = 4096;
/** How long a caller may go on uploading after the last byte of its reply was sent. */
const LINGER_MS = 5000;
const UPGRADE_STATUS = 'HTTP/1.1 101 ';

/** Shared by all connections: each read is copied out before the next begins. */
const readBuffer = Buffer.allocUnsafe(64 * 1024);

export interface Front {
  url: string;
  /** Stops listening and cuts the open connections. */
  stop(): Promise<void>;
}

/**
 * A connection to workerd that goes on reading after a write has failed. workerd may refuse an upload and close before
 * it is over; an ordinary socket would be destroyed by the next write, with the refusal still unread.
 */
class WorkerdSocket extends Socket {
  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    super._write(chunk, encoding, () => done());
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: () => void): void {
    super._writev?.(chunks, () => done());
  }
}

/** Closing with an upload unread would reset the connection, and a reset discards the part of the reply still unsent. */
function closeAfterLastByte(caller: Socket): void {
  caller.unpipe().resume();
  caller.end(() => {
    const linger = setTimeout(() => caller.destroy(), LINGER_MS).unref();
    caller.once('close', () => clearTimeout(linger));
  });
}

function relay(caller: Socket, workerdPort: number): void {
  let isWebSocket = false;
  const workerd = new WorkerdSocket({
    allowHalfOpen: true,
    // Unlike a piped stream, this keeps no buffer of its own, which a reset from workerd would throw away.
    onread: {
      buffer: readBuffer,
      callback(length) {
        const bytes = Buffer.from(readBuffer.subarray(0, length));
        isWebSocket ||= bytes.toString('latin1', 0, UPGRADE_STATUS.length) === UPGRADE_STATUS;
        return caller.write(bytes);
      },
    },
  });
  workerd.setNoDelay().connect(workerdPort, LOOPBACK);
  caller.on('drain', () => workerd.resume());
  caller.pipe(workerd, { end: false });

  // A WebSocket is always being read, so its close is noticed, and a reset could overtake its last frames.
  caller.on('end', () => (isWebSocket ? workerd.end() : caller.destroy()));
  caller.on('close', () => workerd.destroyed || workerd.resetAndDestroy());
  workerd.on('end', () => workerd.destroy());
  // A reply that workerd broke stays broken after a plain close, since it lacks its last chunk or its length.
  workerd.on('close', () => caller.destroyed || closeAfterLastByte(caller));
  // 'close' follows every error.
  for (const socket of [caller, workerd]) socket.on('error', () => {});
}

/**
 * Relays loopback connections to workerd, and turns a caller's close into a reset. workerd fires `request.signal` at
 * once on a reset, but notices a plain close only when it next writes, which for a silent or waiting call is too late.
 */
export async function startFront(port: number, workerdPort: number): Promise<Front> {
  const callers = new Set<Socket>();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (caller) => {
    callers.add(caller);
    caller.on('close', () => callers.delete(caller));
    relay(caller, workerdPort);
  });
  await once(server.listen({ port, host: LOOPBACK, backlog: BACKLOG }), 'listening');
  // A connection that could not be accepted, say for want of file descriptors, is no reason to end the others.
  server.on('error', () => {});
  return {
    url: new URL(`http://${LOOPBACK}:${(server.address() as AddressInfo).port}`).origin,
    stop: () =>
      new Promise((closed) => {
        server.close(() => closed());
        for (const caller of callers) caller.destroy();
      }),
  };
}
