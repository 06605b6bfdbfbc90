// The smallest real call that an API takes. A model list proves nothing: a server whose engine has died still has one.
import { createParser } from 'eventsource-parser';
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { fields } from '../apis/common/fields.ts';
import { isError } from '../apis/common/read.ts';
import { encodeText, readStart } from '../bytes.ts';
import type { Failure } from '../capacity/health.ts';
import { isSuspicious } from '../capacity/outages.ts';
import type { Env } from '../env.ts';
import { asGatewayError } from '../errors.ts';
import { withTimeout } from '../timeout.ts';
import { callProvider, credentialHeaders } from './transport.ts';

export const CHAT_PATH = 'chat/completions';
const TIMEOUT_MS = 10_000;
const MAX_READ_BYTES = 64 * 1024;
const PROMPT = 'IOP health check';
const MESSAGES = { messages: [{ role: 'user', content: PROMPT }], max_tokens: 1 };

const BODIES: Record<string, object> = {
  [CHAT_PATH]: MESSAGES,
  messages: MESSAGES,
  completions: { prompt: PROMPT, max_tokens: 1 },
  responses: { input: PROMPT, max_output_tokens: 16, store: false },
  embeddings: { input: PROMPT },
};

/** `refused` is an answer that a healthy engine may give, such as 400 or 429. */
export type TestResult = { verdict: 'served' | 'refused' | 'unanswered' } | { verdict: 'failed'; cause: string };

export function isTestable(path: string): boolean {
  return Object.hasOwn(BODIES, path);
}

export function hasErrorEvent(eventStream: string): boolean {
  let found = false;
  const onEvent = ({ data }: { data: string }): void => {
    try {
      const event = fields(JSON.parse(data));
      found ||= isError(event) || event.type === 'response.failed';
    } catch {
      // [DONE] is not JSON.
    }
  };
  createParser({ onEvent }).feed(`${eventStream}\n\n`);
  return found;
}

/** Whether a status shows that the provider is sick, in answer to a call that is known to be good. */
function failsTest(path: string, status: number): boolean {
  // An engine may simply lack the newer APIs.
  return isSuspicious(status) && (status !== 404 || path === CHAT_PATH || path === 'embeddings');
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

/** The cause names a status and never quotes the reply, which may hold a credential. */
export function testCall(env: Env, provider: OpenAiProvider, test: Failure): Promise<TestResult> {
  const { provider: name, model, path, stream } = test;
  const failed = (how: string): TestResult => ({
    verdict: 'failed',
    cause: `A test call to ${path} of ${model} ${how}`,
  });
  return withTimeout(TIMEOUT_MS, async (signal) => {
    try {
      const response = await postOwn(
        env,
        name,
        provider,
        path,
        { model, ...BODIES[path], ...(stream && { stream }) },
        signal,
      );
      const text = await readStart(response, MAX_READ_BYTES).catch(() => undefined);
      signal.throwIfAborted();
      if (failsTest(path, response.status)) return failed(`was answered with ${response.status}.`);
      if (!response.ok) return { verdict: 'refused' };
      if (text === undefined) return failed('was cut off in the middle of its reply.');
      return hasErrorEvent(text) ? failed('got an error event in its stream.') : { verdict: 'served' };
    } catch (thrown) {
      if (!signal.aborted) return failed(`failed. ${asGatewayError(thrown).message}`);
      // A busy engine may keep any call waiting. Silence convicts only if real calls have timed out too.
      return test.timedOut ? failed(`got no reply in ${TIMEOUT_MS / 1000} s.`) : { verdict: 'unanswered' };
    }
  });
}
