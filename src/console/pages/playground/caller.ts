import { EventSourceParserStream } from 'eventsource-parser/stream';

export interface Reply {
  requestId?: string;
  reasoning: string;
  content: string;
  toolCalls: { name: string; arguments: string }[];
  finishReason?: string;
}

interface Delta {
  content?: unknown;
  reasoning?: unknown;
  reasoning_content?: unknown;
  tool_calls?: { index?: number; function?: { name?: string; arguments?: string } }[];
}

/** A chunk of a stream, or a whole reply. */
interface Completion {
  error?: { message?: string } | string;
  choices?: { index?: number; delta?: Delta; message?: Delta; finish_reason?: string | null }[];
}

const MAX_ERROR_CHARS = 2000;

const textIn = (value: unknown): string => (typeof value === 'string' ? value : '');

function errorIn({ error }: Completion): string | undefined {
  return typeof error === 'string' ? error : error && (error.message ?? JSON.stringify(error));
}

/** Providers' errors are relayed as they are, so the body may be anything. */
async function refusal(response: Response): Promise<Error> {
  const text = await response.clone().text();
  const message = await response
    .json()
    .then(errorIn)
    .catch(() => undefined);
  return new Error(`HTTP ${response.status}: ${(message ?? text).slice(0, MAX_ERROR_CHARS)}`);
}

const callV1 = (path: string, key: string, init: RequestInit): Promise<Response> =>
  fetch(`/v1/${path}`, { ...init, headers: { authorization: `Bearer ${key}`, 'content-type': 'application/json' } });

export async function listModels(key: string, signal?: AbortSignal): Promise<string[]> {
  const response = await callV1('models', key, { signal });
  if (!response.ok) throw await refusal(response);
  return ((await response.json()) as { data: { id: string }[] }).data.map(({ id }) => id);
}

function absorb(reply: Reply, completion: Completion): void {
  const error = errorIn(completion);
  if (error) throw new Error(error);
  const choice = completion.choices?.find(({ index }) => !index);
  const delta = choice?.delta ?? choice?.message;
  reply.reasoning += textIn(delta?.reasoning_content ?? delta?.reasoning);
  reply.content += textIn(delta?.content);
  reply.finishReason = choice?.finish_reason ?? reply.finishReason;
  for (const [position, { index = position, function: part }] of (delta?.tool_calls ?? []).entries()) {
    const call = reply.toolCalls[index];
    reply.toolCalls[index] = {
      name: call?.name || textIn(part?.name),
      arguments: textIn(call?.arguments) + textIn(part?.arguments),
    };
  }
}

/** Makes a chat call, filling `reply` as the answer comes and calling `onProgress` each time. */
export async function chat(
  { key, body, signal }: { key: string; body: string; signal: AbortSignal },
  reply: Reply,
  onProgress: () => void,
): Promise<void> {
  const response = await callV1('chat/completions', key, { method: 'POST', body, signal });
  reply.requestId = response.headers.get('x-iop-request-id') ?? undefined;
  if (!response.ok || !response.body) throw await refusal(response);
  if (!response.headers.get('content-type')?.includes('event-stream')) return absorb(reply, await response.json());

  const events = response.body
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  // Safari cannot iterate over a stream. A broken connection is told apart below, by the missing finish reason.
  const next = (): Promise<string | undefined> =>
    events.read().then(
      ({ value }) => value?.data,
      () => undefined,
    );
  for (let data = await next(); data !== undefined; data = await next()) {
    if (data && data !== '[DONE]') absorb(reply, JSON.parse(data));
    onProgress();
  }
  if (!reply.finishReason) throw new Error('The reply broke off before it was finished.');
}
