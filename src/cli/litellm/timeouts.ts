import type { Section } from './section.ts';

const MAX_TIMEOUT_S = 86_400;
/** The catalog's default for first_byte_timeout_s. */
const USUAL_FIRST_BYTE_S = 600;

export interface Timeouts {
  callS: number | undefined;
  streamS: number | undefined;
}

function secondsIn(section: Section, key: string): number | undefined {
  return Math.min(section.number(key) ?? 0, MAX_TIMEOUT_S) || undefined;
}

export function timeoutsIn(section: Section, inherited?: Timeouts): Timeouts {
  const [timeout, requestTimeout] = [secondsIn(section, 'timeout'), secondsIn(section, 'request_timeout')];
  return {
    callS: timeout ?? requestTimeout ?? inherited?.callS,
    streamS: secondsIn(section, 'stream_timeout') ?? inherited?.streamS,
  };
}

export function sharedTimeouts(router: Section, litellm: Section, defaults: Section, notes: string[]): Timeouts {
  const [ofRouter, ofLiteLlm] = [timeoutsIn(router, timeoutsIn(defaults)), timeoutsIn(litellm)];
  const callS = Math.max(ofRouter.callS ?? 0, ofLiteLlm.callS ?? 0) || undefined;
  if (ofRouter.callS && ofLiteLlm.callS && ofRouter.callS !== ofLiteLlm.callS) {
    notes.push(
      "router_settings.timeout and litellm_settings.request_timeout differ, and LiteLLM's versions disagree on " +
        `which wins. The longer, ${callS} s, was kept.`,
    );
  }
  return { callS, streamS: ofRouter.streamS ?? ofLiteLlm.streamS };
}

/** stream_timeout is the wait for a stream's first chunk, and a reply that is not streamed must be given as long. */
function firstByteS({ callS, streamS = 0 }: Timeouts): number | undefined {
  return streamS > (callS ?? USUAL_FIRST_BYTE_S) ? streamS : callS;
}

export function streamTimeoutNote(timeouts: Timeouts): string | undefined {
  const { streamS } = timeouts;
  const keptS = firstByteS(timeouts) ?? USUAL_FIRST_BYTE_S;
  if (streamS === undefined || streamS === keptS) return undefined;
  return (
    `A stream_timeout of ${streamS} s, LiteLLM's wait for the first chunk, became ${keptS} s: ` +
    'first_byte_timeout_s also bounds a reply that is not streamed. Lower it if every caller streams.'
  );
}

/** LiteLLM's timeout bounds each read, and so a silence in the middle of a reply too. */
export function timeoutFields(timeouts: Timeouts): Record<string, number | undefined> {
  return { first_byte_timeout_s: firstByteS(timeouts), idle_timeout_s: timeouts.callS };
}
