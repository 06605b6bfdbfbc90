import type { DoctorCheck } from '../../protocol/admin/providers.ts';
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { isSuspicious } from '../capacity/outages.ts';
import type { Env } from '../env.ts';
import { CHAT_PATH, hasErrorEvent, postOwn } from '../providers/test-call.ts';
import { discard } from '../providers/transport.ts';

const TIMEOUT_MS = 60_000;
const MAX_READ_CHARS = 1_000_000;
const TOKENS = 32;
const LEAST_EVENTS = 4;
/** A reply that is over sooner than this may fairly arrive in one piece. */
const TOO_QUICK_MS = 150;
/** Buffered events arrive together, at the very end of the call. */
const BUFFERED_SHARE = 0.02;

/** `isSuspect` says that the call failed in a way that may be the provider's fault. */
type StreamResult = Pick<DoctorCheck, 'result' | 'detail' | 'fix'> & { isSuspect?: boolean };

const untested = (reason: string, isSuspect = false): StreamResult => ({
  isSuspect,
  result: 'warn',
  detail: `Streaming was not tested: ${reason}`,
  fix: null,
});

async function timeStream(env: Env, name: string, provider: OpenAiProvider, model: string): Promise<StreamResult> {
  const messages = [{ role: 'user', content: 'Count from 1 to 40.' }];
  const startedMs = Date.now();
  const body = { model, messages, max_tokens: TOKENS, stream: true };
  const response = await postOwn(env, name, provider, CHAT_PATH, body, AbortSignal.timeout(TIMEOUT_MS));
  if (!response.ok || !response.body) {
    discard(response);
    return untested(
      `a chat call to ${model} was answered with ${response.status}.`,
      isSuspicious(response.status) && response.status !== 404,
    );
  }

  let firstMs: number | undefined;
  let received = '';
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    firstMs ??= Date.now();
    received += text;
    if (received.length > MAX_READ_CHARS) break;
  }
  if (hasErrorEvent(received)) return untested('the stream had an error event.', true);
  const events = received.split('data:').length - 1;
  const [totalMs, spreadMs] = [Date.now() - startedMs, Date.now() - (firstMs ?? 0)];
  if (events < LEAST_EVENTS) return untested(`the reply had only ${events} events.`);
  const detail = `${events} events arrived over ${spreadMs} ms of a ${totalMs} ms call`;
  if (totalMs < TOO_QUICK_MS || spreadMs > Math.max(10, totalMs * BUFFERED_SHARE)) {
    return { result: 'pass', detail: `${detail}.`, fix: null };
  }
  return {
    result: 'fail',
    detail: `The stream is buffered on the way: ${detail}.`,
    fix:
      'Turn off response buffering in any proxy before the engine (nginx: proxy_buffering off), and use a named ' +
      'tunnel, not a quick one. If the model was only just loading, run this again.',
  };
}

/** Asks for a few tokens, to see whether they arrive one by one. */
export async function checkStreaming(
  env: Env,
  name: string,
  provider: OpenAiProvider,
  model: string,
): Promise<{ finding: Omit<DoctorCheck, 'provider'>; isSuspect: boolean }> {
  const { isSuspect = false, ...result } = await timeStream(env, name, provider, model).catch(() =>
    untested('the chat call did not complete.', true),
  );
  return { finding: { check: 'streaming', ...result }, isSuspect };
}
