import type { Env } from '../env.ts';
import { poolOf } from './pool.ts';

/** All that the Queue ever holds of a run. */
export interface Ticket {
  run_id: string;
  provider: string;
}

/** Never rejects. A caller is waiting, so when the Queue refuses the ticket it goes straight to the pool. */
export async function sendTicket(env: Env, ticket: Ticket): Promise<void> {
  try {
    await env.RUNS.send(ticket);
  } catch (error) {
    console.warn(JSON.stringify({ event: 'queue_refused', ...ticket, error: `${error}` }));
    // If this fails too, the pool has gone, and the run's own socket says so.
    await poolOf(env, ticket.provider)
      .tickets([ticket.run_id])
      .catch(() => {});
  }
}

/** The Queue's consumer. It waits for no run, and one pool's failure repeats no other pool's tickets. */
export async function deliverTickets(batch: MessageBatch, env: Env): Promise<void> {
  const byProvider = Map.groupBy(batch.messages as Message<Ticket>[], ({ body }) => body.provider);
  const deliveries = [...byProvider].map(async ([provider, messages]) => {
    try {
      await poolOf(env, provider).tickets(messages.map(({ body }) => body.run_id));
    } catch {
      for (const message of messages) message.retry({ delaySeconds: 1 });
    }
  });
  await Promise.all(deliveries);
}
