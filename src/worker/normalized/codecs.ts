import type { Endpoint } from '../endpoints.ts';
import type { Body, Call } from './decode/call.ts';
import { decodeChat } from './decode/chat.ts';
import { decodeCompletions } from './decode/completions.ts';
import { decodeEmbeddings } from './decode/embeddings.ts';
import { decodeMessages } from './decode/messages.ts';
import { decodeResponses } from './decode/responses.ts';
import { chatEncoder } from './encode/chat.ts';
import { completionsEncoder } from './encode/completions.ts';
import { embeddingsEncoder } from './encode/embeddings.ts';
import type { Encoder, Head } from './encode/encoder.ts';
import { messagesEncoder } from './encode/messages.ts';
import { responsesEncoder } from './encode/responses.ts';

/** Decodes a request, and gives the encoder for its reply. */
export type Codec = (body: Body, head: Head) => { call: Call; encoder: Encoder };

function codec<Decoded extends Call>(
  decode: (body: Body) => Decoded,
  encode: (call: Decoded, head: Head) => Encoder,
): Codec {
  return (body, head) => {
    const call = decode(body);
    return { call, encoder: encode(call, head) };
  };
}

export const CODECS: Partial<Record<Endpoint['api'], Codec>> = {
  chat: codec(decodeChat, chatEncoder),
  completions: codec(decodeCompletions, completionsEncoder),
  responses: codec(decodeResponses, responsesEncoder),
  messages: codec(decodeMessages, (_, head) => messagesEncoder(head)),
  embeddings: codec(decodeEmbeddings, embeddingsEncoder),
};
