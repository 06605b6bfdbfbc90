import type { Provider } from '../rig/provider.ts';
import { readAnswer } from '../traffic/answer.ts';
import { MODEL, SERVED_MODEL } from '../traffic/requests.ts';
import type { Traffic } from '../traffic/traffic.ts';
import { quantile } from './statistics.ts';
import { callerOf, relayed, replaced, type Subject } from './subject.ts';

const HELD_MS = 5000;
const MAX_USUAL_DELAY_MS = 8;

/** Throws unless the provider gets what the caller sent. */
export async function checkRequest(gateway: Subject, provider: Provider, traffic: Traffic): Promise<void> {
  await provider.play({ ...traffic.reply, gapMs: 0 });
  await callerOf(gateway, traffic)();
  const received = await provider.lastBody();
  const arrived = traffic.prompt
    ? received.includes(JSON.stringify(traffic.prompt))
    : received.equals(replaced(traffic.call.body, MODEL, SERVED_MODEL));
  if (!arrived) throw new Error('the request changed on its way to the provider');
}

/**
 * Holding chunks back saves CPU, so the provider sends each only once the caller has the one before. A gateway that
 * waits for more input stalls. One that flushes on a timer delays every chunk, where a busy machine delays only some.
 */
export async function checkNothingHeld(gateway: Subject, provider: Provider, traffic: Traffic): Promise<void> {
  const { parts } = traffic.reply;
  const hasArrived = (received: Buffer, count: number): boolean =>
    gateway.keeps === 'text'
      ? readAnswer(received).text === traffic.tokens?.slice(0, count).join('')
      : received.length === relayed(gateway, parts.slice(0, count)).length;

  await provider.play({ ...traffic.reply, lockstep: true });
  const stalled = new AbortController();
  const watchdog = setTimeout(() => stalled.abort(), HELD_MS);
  const received: Buffer[] = [];
  const delaysMs: number[] = [];
  let sent = 1;
  let sentAt = performance.now();
  const onData = (chunk: Buffer): void => {
    const arrivedAt = performance.now();
    received.push(chunk);
    if (sent === parts.length || !hasArrived(Buffer.concat(received), sent)) return;
    delaysMs.push(arrivedAt - sentAt);
    watchdog.refresh();
    sent++;
    sentAt = performance.now();
    provider.release();
  };
  try {
    await callerOf(gateway, traffic)({ onData, signal: stalled.signal });
  } catch (error) {
    throw stalled.signal.aborted ? new Error(`chunk ${sent} of ${parts.length} was held back`) : error;
  } finally {
    clearTimeout(watchdog);
  }
  const usualMs = quantile(delaysMs, 0.1);
  if (usualMs > MAX_USUAL_DELAY_MS) throw new Error(`nine chunks in ten were held back over ${usualMs.toFixed(1)} ms`);
}
