import type { Section } from './section.ts';

const MAX_TIMEOUT_S = 86_400;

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

/** LiteLLM's timeouts bound each read, and so a silence in the middle of a reply too. */
export function timeoutFields({ callS, streamS }: Timeouts): Record<string, number | undefined> {
  return { first_byte_timeout_s: callS, idle_timeout_s: streamS ?? callS };
}
