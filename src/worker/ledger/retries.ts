import type { Env } from '../env.ts';
import { ID } from './row.ts';
import { askLedger, writeBatch } from './stub.ts';
import { type DurableWrites, emptyBatch } from './wire.ts';

const RETRY_FORMAT = 1;
/** A message holds 128,000 bytes, and a character takes up to three. */
const MAX_MESSAGE_CHARS = 40_000;
const SEND_ATTEMPTS = 3;
const SEND_PAUSE_MS = 500;
const MAX_RETRY_DELAY_S = 3600;

interface RetryMessage extends DurableWrites {
  format: number;
}

/** Halves the writes until each part fits a message. */
function messagesOf({ settles, ownerships }: DurableWrites): RetryMessage[] {
  const count = settles.length + ownerships.length;
  if (count === 0) return [];
  const message = { format: RETRY_FORMAT, settles, ownerships };
  if (count === 1 || JSON.stringify(message).length <= MAX_MESSAGE_CHARS) return [message];
  const [s, o] = [Math.ceil(settles.length / 2), Math.floor(ownerships.length / 2)];
  return [
    ...messagesOf({ settles: settles.slice(0, s), ownerships: ownerships.slice(0, o) }),
    ...messagesOf({ settles: settles.slice(s), ownerships: ownerships.slice(o) }),
  ];
}

async function enqueue(env: Env, message: RetryMessage): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      await env.LEDGER_RETRIES.send(message, { contentType: 'json' });
      return;
    } catch (error) {
      if (attempt === SEND_ATTEMPTS) {
        const ids = message.settles.map((row) => row[ID]);
        console.error(JSON.stringify({ event: 'ledger_write_lost', ids, error: `${error}` }));
        return;
      }
      await scheduler.wait(SEND_PAUSE_MS);
    }
  }
}

/** Never rejects. */
export async function queueForRetry(env: Env, writes: DurableWrites): Promise<void> {
  await Promise.all(messagesOf(writes).map((message) => enqueue(env, message)));
}

/** Each message is written alone, so that one which cannot be written holds up no other. */
export async function retryLedgerWrites(batch: MessageBatch, env: Env): Promise<void> {
  const retry = async (message: Message): Promise<void> => {
    const { format, settles, ownerships } = message.body as RetryMessage;
    const written =
      format === RETRY_FORMAT && (await askLedger(() => writeBatch(env, { ...emptyBatch(), settles, ownerships })));
    if (written) message.ack();
    else message.retry({ delaySeconds: Math.min(MAX_RETRY_DELAY_S, Math.ceil(1.3 ** (message.attempts - 1))) });
  };
  await Promise.all(batch.messages.map(retry));
}
