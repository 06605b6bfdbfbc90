import { decodeChat } from './chat/decode.ts';
import { chatEncoder } from './chat/encode.ts';
import type { Body, DecodedRequest } from './common/decoded.ts';
import type { Encoder, ReplyIdentity } from './common/encoder.ts';
import { decodeCompletions } from './completions/decode.ts';
import { completionsEncoder } from './completions/encode.ts';
import { decodeEmbeddings } from './embeddings/decode.ts';
import { embeddingsEncoder } from './embeddings/encode.ts';
import type { Endpoint } from './endpoints.ts';
import { decodeMessages } from './messages/decode.ts';
import { messagesEncoder } from './messages/encode.ts';
import { decodeResponses } from './responses/decode.ts';
import { responsesEncoder } from './responses/encode.ts';

/** Decodes a request, and gives the encoder for its reply. */
export type Codec = (body: Body, identity: ReplyIdentity) => { call: DecodedRequest; encoder: Encoder };

function codec<Decoded extends DecodedRequest>(
  decode: (body: Body) => Decoded,
  encode: (call: Decoded, identity: ReplyIdentity) => Encoder,
): Codec {
  return (body, identity) => {
    const call = decode(body);
    return { call, encoder: encode(call, identity) };
  };
}

export const CODECS: Partial<Record<Endpoint['api'], Codec>> = {
  chat: codec(decodeChat, chatEncoder),
  completions: codec(decodeCompletions, completionsEncoder),
  responses: codec(decodeResponses, responsesEncoder),
  messages: codec(decodeMessages, (_, identity) => messagesEncoder(identity)),
  embeddings: codec(decodeEmbeddings, embeddingsEncoder),
};
