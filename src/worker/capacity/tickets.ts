import type { Env } from '../env.ts';
import { gate } from './stub.ts';

/** All that the Queue ever holds of a run. */
export interface Ticket {
  run_id: string;
  provider: string;
}

/** False, with the reason logged, when the Queue refuses it. */
export async function sendTicket(env: Env, ticket: Ticket): Promise<boolean> {
  try {
    await env.RUNS.send(ticket);
    return true;
  } catch (error) {
    console.warn(JSON.stringify({ event: 'queue_refused', ...ticket, error: `${error}` }));
    return false;
  }
}

/** The Queue's consumer. A delivery that fails is not repeated: by then its runs have stopped waiting for it. */
export async function deliverTickets(batch: MessageBatch, env: Env): Promise<void> {
  batch.ackAll();
  await gate(env).tickets((batch.messages as Message<Ticket>[]).map(({ body }) => body.run_id));
}
