import { EventSourceParserStream } from 'eventsource-parser/stream';
import * as z from 'zod';
import { reasonOf } from '../errors.ts';

const MAX_ERROR_CHARS = 300;
const WARM_UP_TIMEOUT_MS = 3000;

const optionalText = z.string().nullish().catch(null);
const Delta = z.object({ content: optionalText, reasoning: optionalText, reasoning_content: optionalText });
const Chunk = z.object({
  error: z.unknown().optional(),
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: optionalText })).nullish(),
});

export interface Call {
  /** A base URL, ending in /v1. */
  url: string;
  headers: Record<string, string>;
  body: Record<string, unknown>;
  timeoutS: number;
}

export interface Measurement {
  status: number | null;
  first_content_ms: number | null;
  total_ms: number;
  reasoning: boolean;
  finish_reason: string | null;
  content: string;
  error: string | null;
}

async function readStream(
  body: NonNullable<Response['body']>,
  into: Measurement,
  elapsed: () => number,
): Promise<void> {
  for await (const { data } of body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream())) {
    if (data === '[DONE]') continue;
    const { error, choices } = Chunk.safeParse(JSON.parse(data)).data ?? {};
    if (error) throw new Error(JSON.stringify(error));
    const { delta, finish_reason } = choices?.[0] ?? {};
    if (delta?.content) into.first_content_ms ??= elapsed();
    into.content += delta?.content ?? '';
    into.reasoning ||= Boolean(delta?.reasoning || delta?.reasoning_content);
    into.finish_reason = finish_reason ?? into.finish_reason;
  }
  // An engine with no reasoning parser leaves the thinking in the content.
  into.reasoning ||= /^\s*<think>\s*[^<\s]/.test(into.content);
  if (!into.finish_reason) throw new Error('the reply was not a Chat stream that ends in a finish reason');
}

/** Keeps the loading of Node's HTTP client, and the handshake, out of whichever call goes first. */
async function openConnection({ url, headers }: Call): Promise<void> {
  const signal = AbortSignal.timeout(WARM_UP_TIMEOUT_MS);
  await fetch(`${url}/models`, { headers, redirect: 'manual', signal })
    .then((response) => response.text())
    .catch(() => {});
}

/** Makes one streamed Chat call, and says what came back and when. A failure is part of the result. */
export async function measure(call: Call): Promise<{ result: Measurement; requestId: string | null }> {
  await openConnection(call);
  const startedAt = performance.now();
  const elapsed = (): number => Math.round(performance.now() - startedAt);
  const result: Measurement = {
    status: null,
    first_content_ms: null,
    total_ms: 0,
    reasoning: false,
    finish_reason: null,
    content: '',
    error: null,
  };
  let requestId: string | null = null;
  try {
    const response = await fetch(`${call.url}/chat/completions`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...call.headers },
      body: JSON.stringify(call.body),
      redirect: 'manual',
      signal: AbortSignal.timeout(call.timeoutS * 1000),
    });
    result.status = response.status;
    requestId = response.headers.get('x-iop-request-id');
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status} ${await response.text()}`);
    await readStream(response.body, result, elapsed);
  } catch (error) {
    result.error = reasonOf(error).slice(0, MAX_ERROR_CHARS);
  }
  return { result: { ...result, total_ms: elapsed() }, requestId };
}
