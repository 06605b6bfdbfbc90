// Bodies that could fill a Worker's 128 MB.
import { crc32 } from 'node:zlib';
import { memoryDuring } from '../measure/memory.ts';
import { type Call, describeReply, type Reply, send } from '../rig/caller.ts';
import type { Gateway } from '../rig/gateway.ts';
import { type Script, startProvider } from '../rig/provider.ts';
import { checkRecords } from '../rig/records.ts';
import { type Route, startRoute } from '../rig/routes.ts';
import { seededBytes } from '../traffic/random.ts';
import { chatStream, wholeReply } from '../traffic/replies.ts';
import { conversation, imageMessage, jsonCall, textCall, uploadCall } from '../traffic/requests.ts';
import { english, tokens } from '../traffic/texts.ts';
import type { Workload } from '../workload.ts';

const MB = 1_000_000;
const STALL_MS = 2000;
const SLOW_BYTES_PER_MS = 50_000;
const UPLOADS = 10;

/** A reply is its opening, its middle many times over, and its ending. */
interface HugeReply {
  call: Call;
  contentType: string;
  parts: [opening: Buffer, middle: Buffer, ending: Buffer];
}

const question = conversation(english, 1, 200);

function events(): HugeReply {
  const { contentType, parts } = chatStream(tokens(300));
  const [opening, middle, ending] = [parts.slice(0, 1), parts.slice(1, -1), parts.slice(-1)];
  const call = textCall('chat', question, { stream: true });
  return { call, contentType, parts: [Buffer.concat(opening), Buffer.concat(middle), Buffer.concat(ending)] };
}

function document(): HugeReply {
  const { contentType, parts } = wholeReply.chat(['<cut>']);
  const [opening = '', ending = ''] = parts.join('').split('<cut>');
  const call = textCall('chat', question);
  return { call, contentType, parts: [Buffer.from(opening), Buffer.from(english(64_000)), Buffer.from(ending)] };
}

function audio(): HugeReply {
  const call = jsonCall('audio/speech', { input: english(200), voice: 'alloy' });
  const parts: HugeReply['parts'] = [Buffer.from('ID3'), seededBytes('audio', 64_000), Buffer.from('TAG')];
  return { call, contentType: 'audio/mpeg', parts };
}

/** Reads nothing for a while, and then less than the provider could send. */
async function readSlowly(gateway: Gateway, call: Call): Promise<Reply & { checksum: number }> {
  let checksum = 0;
  let readUntil: number | undefined;
  const reply = await send(gateway, call, {
    discard: true,
    onData(chunk, response) {
      checksum = crc32(chunk, checksum);
      readUntil = (readUntil ?? performance.now() + STALL_MS) + chunk.length / SLOW_BYTES_PER_MS;
      const aheadMs = readUntil - performance.now();
      if (aheadMs < 5) return;
      response.pause();
      setTimeout(() => response.resume(), aheadMs);
    },
  });
  return { ...reply, checksum };
}

function hugeReply(kind: string, describe: () => HugeReply, route: Route = 'direct'): Workload {
  return {
    name: `huge-${kind}`,
    summary: `a 200 MB reply (${kind}) to a slow caller`,
    async run({ quick }) {
      const { call, contentType, parts } = describe();
      const [opening, middle, ending] = parts;
      const times = Math.ceil(((quick ? 10 : 200) * MB) / middle.length);
      const sent: Buffer[] = [opening, ...Array(times).fill(middle), ending];
      const provider = await startProvider();
      await provider.play({ contentType, parts, repeat: { part: 1, times } });
      const gateway = await startRoute(route, provider.origin, { inspect: true });
      return memoryDuring(gateway, async () => {
        const reply = await readSlowly(gateway, call);
        const isRight = reply.complete && reply.checksum === sent.reduce((sum, part) => crc32(part, sum), 0);
        if (!isRight) throw new Error(`the reply was not the provider's: ${describeReply(reply)}`);
        await checkRecords(gateway, [reply.requestId]);
      });
    },
  };
}

function hugeUploads(kind: string, callOf: (bytes: number) => Call): Workload {
  return {
    name: `uploads-${kind}`,
    summary: `ten 20 MB requests (${kind}) at once`,
    async run({ quick }) {
      const call = callOf((quick ? 2 : 20) * MB);
      const script: Script = { ...wholeReply.chat(tokens(10)), delayMs: 1000 };
      const provider = await startProvider();
      await provider.play(script);
      const gateway = await startRoute('direct', provider.origin, { inspect: true });
      const replies: Reply[] = [];
      const upload = async (): Promise<number> => replies.push(await send(gateway, call));
      const memory = await memoryDuring(gateway, () => Promise.all(Array.from({ length: UPLOADS }, upload)));

      const served = replies.filter(({ status, body }) => status === 200 && body.equals(Buffer.concat(script.parts)));
      const refused = replies.filter(({ status, body }) => status === 503 && body.includes('"overloaded"'));
      const wrong = replies.find((reply) => !served.includes(reply) && !refused.includes(reply));
      if (wrong) throw new Error(`an upload was neither served nor refused as overloaded: ${describeReply(wrong)}`);
      if (served.length === 0) throw new Error('every upload was refused');
      const ids = replies.map(({ requestId }) => requestId);
      await checkRecords(gateway, ids, ({ outcome, status }) => outcome === 'ok' || status === 503);
      return { served: served.length, refused: refused.length, ...memory };
    },
  };
}

export const hugeWorkloads: Workload[] = [
  hugeReply('sse', events),
  hugeReply('json', document),
  hugeReply('binary', audio),
  hugeReply('tunnel', audio, 'tunnel'),
  hugeUploads('json', (bytes) => textCall('chat', [imageMessage(bytes * 0.75)])),
  hugeUploads('multipart', (bytes) => uploadCall('audio/transcriptions', 'file', bytes)),
];
