import type { Call } from '../rig/caller.ts';
import type { Script } from '../rig/provider.ts';
import { streamedReply, wholeReply } from './replies.ts';
import { conversation, type Message, type TextApi, textCall } from './requests.ts';
import { english, tokens } from './texts.ts';

/** One call, and the provider's reply to it. */
export interface Traffic {
  call: Call;
  reply: Script;
  /** The reply's text, a token for each part of a stream: a reply that is rebuilt on the way is judged by it. */
  tokens?: string[];
  /** Text that must reach the provider, when the request is rebuilt on the way. */
  prompt?: string;
}

export function whole(api: TextApi, messages: Message[], tokenCount: number): Traffic {
  const text = tokens(tokenCount);
  return { call: textCall(api, messages), reply: wholeReply[api](text), tokens: text };
}

export function streamed(api: TextApi, messages: Message[], tokenCount: number, gapMs: number): Traffic {
  const text = tokens(tokenCount);
  const fields = api === 'chat' ? { stream: true, stream_options: { include_usage: true } } : { stream: true };
  return { call: textCall(api, messages, fields), reply: { ...streamedReply[api](text), gapMs }, tokens: text };
}

export function shortCall(api: TextApi, scale: number): Traffic {
  return whole(api, conversation(english, 3, 650 * scale), 100 * scale);
}

export function shortStream(api: TextApi, scale: number): Traffic {
  return streamed(api, conversation(english, 1, 440), 100 * scale, 2);
}
