// The smallest real call that an API takes. A model list proves nothing: a server whose engine has died still has one.
import { createParser } from 'eventsource-parser';
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { TEST_OVERDUE_MS, TEST_PROMPT } from '../../protocol/failure-streak.ts';
import { type Fields, fields } from '../apis/common/fields.ts';
import { isError } from '../apis/common/read.ts';
import { encodeText, readStart } from '../bytes.ts';
import type { Failure } from '../capacity/health.ts';
import { isSuspicious } from '../capacity/outages.ts';
import type { Env } from '../env.ts';
import { asGatewayError } from '../errors.ts';
import { TOO_LATE, within, withTimeout } from '../timeout.ts';
import { callProvider, credentialHeaders } from './transport.ts';

export const CHAT_PATH = 'chat/completions';
export const EMBEDDINGS_PATH = 'embeddings';
const LONGEST_TEST_MS = 60_000;
const MAX_READ_BYTES = 64 * 1024;
const MESSAGES = { messages: [{ role: 'user', content: TEST_PROMPT }], max_tokens: 1 };

const BODIES: Record<string, object> = {
  [CHAT_PATH]: MESSAGES,
  messages: MESSAGES,
  completions: { prompt: TEST_PROMPT, max_tokens: 1 },
  responses: { input: TEST_PROMPT, max_output_tokens: 16, store: false },
  [EMBEDDINGS_PATH]: { input: TEST_PROMPT },
};

/** `refused` is an answer that a healthy engine may give, such as 400 or 429. */
export type TestResult =
  { verdict: 'served' | 'refused' | 'unanswered' } | { verdict: 'failed'; cause: string; status?: number };

export function isTestable(path: string): boolean {
  return Object.hasOwn(BODIES, path);
}

/** The JSON in a reply, be that one document or a stream of events. */
function documentsIn(reply: string): Fields[] {
  const texts = [reply];
  createParser({ onEvent: ({ data }) => texts.push(data) }).feed(`${reply}\n\n`);
  return texts.flatMap((text) => {
    try {
      return [fields(JSON.parse(text))];
    } catch {
      return [];
    }
  });
}

export function hasErrorEvent(reply: string): boolean {
  return documentsIn(reply).some((event) => isError(event) || event.type === 'response.failed');
}

/** A call that IOP makes on its own account. */
export function postOwn(
  env: Env,
  name: string,
  provider: OpenAiProvider,
  path: string,
  body: object,
  signal: AbortSignal,
): Promise<Response> {
  const headers = {
    ...credentialHeaders(env, name, provider, path),
    'content-type': 'application/json',
    'accept-encoding': 'identity',
    ...(path === 'messages' && { 'anthropic-version': '2023-06-01' }),
  };
  return callProvider(env, name, provider, {
    method: 'POST',
    path,
    headers,
    body: [encodeText(JSON.stringify(body))],
    signal,
  });
}

function judge({ path }: Failure, status: number, reply: string | undefined): 'served' | 'refused' | { how: string } {
  if (isSuspicious(status)) return { how: `was answered with ${status}.` };
  if (status >= 300) return 'refused';
  if (reply === undefined) return { how: 'was cut off in the middle of its reply.' };
  // A vector may be longer than what is read of it.
  if (path === EMBEDDINGS_PATH) return reply.includes('"embedding"') ? 'served' : 'refused';
  if (hasErrorEvent(reply)) return { how: 'got an error event in its stream.' };
  return documentsIn(reply).length > 0 ? 'served' : { how: 'got an empty or unreadable reply.' };
}

/**
 * A cause names a status and never quotes the reply, which may hold a credential. A call that is overdue goes on for a
 * while, as a model that is loading needs it to, unless `givenUp` ends it.
 */
export async function testCall(
  env: Env,
  provider: OpenAiProvider,
  test: Failure,
  givenUp: AbortSignal,
  onOverdue: (cause: string) => void,
): Promise<TestResult> {
  const { provider: name, model, path, stream } = test;
  const cause = (how: string): string => `A test call to ${path} of ${model} ${how}`;
  const body = { model, ...BODIES[path], ...(stream && path !== EMBEDDINGS_PATH && { stream }) };
  const call = withTimeout(LONGEST_TEST_MS, async (timeout): Promise<TestResult> => {
    const signal = AbortSignal.any([timeout, givenUp]);
    try {
      const response = await postOwn(env, name, provider, path, body, signal);
      const reply = await readStart(response, MAX_READ_BYTES).catch(() => undefined);
      signal.throwIfAborted();
      const verdict = judge(test, response.status, reply);
      return typeof verdict === 'string'
        ? { verdict }
        : { verdict: 'failed', cause: cause(verdict.how), status: response.status };
    } catch (thrown) {
      if (signal.aborted) return { verdict: 'unanswered' };
      return { verdict: 'failed', cause: cause(`failed. ${asGatewayError(thrown).message}`) };
    }
  });
  if ((await within(TEST_OVERDUE_MS, call)) === TOO_LATE) {
    onOverdue(cause(`got no reply in ${TEST_OVERDUE_MS / 1000} s. The engine is stuck or overloaded.`));
  }
  return call;
}
