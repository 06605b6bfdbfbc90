import { once } from 'node:events';
import { type AddressInfo, createServer, Socket } from 'node:net';
import { RUNNER_PATH } from '../../protocol/runner-socket.ts';

const LOOPBACK = '127.0.0.1';
/** Node's default of 511 would make some of a burst of callers wait a second to connect. The kernel may lower it. */
const BACKLOG = 4096;
/** How long a caller may go on uploading after the last byte of its reply was sent. */
const LINGER_MS = 5000;
const UPGRADE_STATUS = 'HTTP/1.1 101 ';
const RUNNER_REQUEST = `GET ${RUNNER_PATH}/`;

/** Shared by all connections: each read is copied out before the next begins. */
const readBuffer = Buffer.allocUnsafe(64 * 1024);

let writes = 0;

interface Connection {
  readonly caller: Socket;
  readonly workerd: WorkerdSocket;
  isRunner: boolean;
}

export interface Front {
  url: string;
  /** Stops listening and cuts the callers, as if they had left. Runners stay, to hear that their runs are cancelled. */
  cutCalls(): void;
  /** Stops listening and cuts the open connections. */
  stop(): Promise<void>;
}

/**
 * A connection to workerd that goes on reading after a write has failed. workerd may refuse an upload and close before
 * it is over; an ordinary socket would be destroyed by the next write, with the refusal still unread.
 */
class WorkerdSocket extends Socket {
  /** Higher for a socket that was written to later. */
  lastWrite = 0;

  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    this.lastWrite = ++writes;
    super._write(chunk, encoding, () => done());
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: () => void): void {
    this.lastWrite = ++writes;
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

function relay(caller: Socket, workerdPort: number): Connection {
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
  const connection = { caller, workerd, isRunner: false };
  caller.once('data', (bytes: Buffer) => {
    connection.isRunner = bytes.toString('latin1', 0, RUNNER_REQUEST.length) === RUNNER_REQUEST;
  });

  // A WebSocket is always being read, so its close is noticed, and a reset could overtake its last frames.
  caller.on('end', () => (isWebSocket ? workerd.end() : caller.destroy()));
  caller.on('close', () => workerd.destroyed || workerd.resetAndDestroy());
  workerd.on('end', () => workerd.destroy());
  // A reply that workerd broke stays broken after a plain close, since it lacks its last chunk or its length.
  workerd.on('close', () => caller.destroyed || closeAfterLastByte(caller));
  // 'close' follows every error.
  for (const socket of [caller, workerd]) socket.on('error', () => {});
  return connection;
}

/** The latest request first: one that is still in line would otherwise be given the slot that an earlier one frees. */
function cut(connections: Connection[]): void {
  for (const { caller, workerd } of connections.sort((a, b) => b.workerd.lastWrite - a.workerd.lastWrite)) {
    if (!workerd.destroyed) workerd.resetAndDestroy();
    caller.destroy();
  }
}

/**
 * Relays loopback connections to workerd, and turns a caller's close into a reset. workerd fires `request.signal` at
 * once on a reset, but notices a plain close only when it next writes, which for a silent or waiting call is too late.
 */
export async function startFront(port: number, workerdPort: number): Promise<Front> {
  const connections = new Set<Connection>();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (caller) => {
    const connection = relay(caller, workerdPort);
    connections.add(connection);
    caller.on('close', () => connections.delete(connection));
  });
  await once(server.listen({ port, host: LOOPBACK, backlog: BACKLOG }), 'listening');
  // A connection that could not be accepted, say for want of file descriptors, is no reason to end the others.
  server.on('error', () => {});
  return {
    url: new URL(`http://${LOOPBACK}:${(server.address() as AddressInfo).port}`).origin,
    cutCalls() {
      server.close();
      cut([...connections].filter(({ isRunner }) => !isRunner));
    },
    stop: () =>
      new Promise((closed) => {
        server.close(() => closed());
        for (const { caller } of connections) caller.destroy();
      }),
  };
}
