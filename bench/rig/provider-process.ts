// The scripted provider. It has a process to itself, and answers every call with bytes prepared in advance.
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import type { Command, Script } from './provider.ts';

let script: Script = { contentType: 'text/plain', parts: [] };
let lastBody: Buffer[] = [];
let release = (): void => {};

function* repeated({ parts, repeat }: Script): Generator<Uint8Array> {
  for (const [index, part] of parts.entries()) {
    for (let times = index === repeat?.part ? repeat.times : 1; times > 0; times--) yield part;
  }
}

function reply(response: ServerResponse, playing: Script): void {
  const { contentType, parts, gapMs, lockstep, repeat } = playing;
  response.setHeader('content-type', contentType);
  if (repeat) return void Readable.from(repeated(playing)).pipe(response);
  if (parts.length === 1) return void response.end(parts[0]);
  let sent = 0;
  const sendNext = (): void => {
    if (response.destroyed) return;
    response.write(parts[sent++]);
    if (sent === parts.length) response.end();
    else if (lockstep) release = sendNext;
    else if (gapMs) setTimeout(sendNext, gapMs);
    else setImmediate(sendNext);
  };
  sendNext();
}

function serve(request: IncomingMessage, response: ServerResponse): void {
  const body: Buffer[] = [];
  request.on('data', (chunk: Buffer) => body.push(chunk));
  request.on('end', () => {
    lastBody = body;
    if (script.delayMs) setTimeout(reply, script.delayMs, response, script);
    else reply(response, script);
  });
}

const server = createServer({ keepAliveTimeout: 600_000, noDelay: true }, serve);
server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () =>
  process.send?.((server.address() as AddressInfo).port),
);

process.on('message', (command: Command) => {
  if (command === 'release') release();
  else if (command === 'last-body') process.send?.(Buffer.concat(lastBody));
  else {
    script = command;
    process.send?.('playing');
  }
});
process.on('disconnect', () => process.exit());
