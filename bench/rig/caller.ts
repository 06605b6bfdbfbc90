import { type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import type { Target } from './workerd.ts';

const SILENCE_TIMEOUT_MS = 60_000;

export interface Call {
  /** Under /v1. */
  path: string;
  body: Buffer;
  contentType?: string;
}

export interface Reply {
  /** 0 if no reply began. */
  status: number;
  headers: IncomingHttpHeaders;
  requestId?: string;
  body: Buffer;
  /** Whether it had a clean end. */
  complete: boolean;
  /** Whether the caller gave up on a connection that had gone silent. */
  hung: boolean;
}

export interface SendOptions {
  onData?: (chunk: Buffer, response: IncomingMessage) => void;
  /** Leaves the reply's body empty, for one too large to keep. */
  discard?: boolean;
  signal?: AbortSignal;
}

/** One call on a kept-alive connection. It never rejects: a broken connection is a reply that is not `complete`. */
export function send(target: Target, call: Call, { onData, discard, signal }: SendOptions = {}): Promise<Reply> {
  return new Promise((resolve) => {
    const headers = { ...target.headers, 'content-type': call.contentType ?? 'application/json' };
    const options = { method: 'POST', agent: target.agent, headers, timeout: SILENCE_TIMEOUT_MS };
    const chunks: Buffer[] = [];
    let incoming: IncomingMessage | undefined;
    let hung = false;
    const finish = (): void =>
      resolve({
        status: incoming?.statusCode ?? 0,
        headers: incoming?.headers ?? {},
        requestId: incoming?.headers['x-iop-request-id'] as string | undefined,
        body: Buffer.concat(chunks),
        complete: incoming?.readableEnded ?? false,
        hung,
      });
    const outgoing = request(`${target.url}/v1/${call.path}`, options, (response) => {
      incoming = response;
      response.on('data', (chunk: Buffer) => {
        if (!discard) chunks.push(chunk);
        onData?.(chunk, response);
      });
      response.on('error', () => {}).on('close', finish);
    });
    outgoing.on('timeout', () => {
      hung = true;
      outgoing.destroy();
    });
    outgoing.on('error', () => incoming || finish());
    signal?.addEventListener('abort', () => outgoing.destroy());
    outgoing.end(call.body);
  });
}

export function describeReply({ status, complete, hung, body }: Reply): string {
  const ending = complete ? 'a clean end' : hung ? 'silence' : 'a broken connection';
  const shown = body.length > 600 ? `${body.subarray(0, 300)} … ${body.subarray(-300)}` : body.toString();
  return `status ${status}, ${body.length} bytes, then ${ending}: ${JSON.stringify(shown)}`;
}
