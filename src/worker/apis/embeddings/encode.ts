/// <reference lib="esnext.typedarrays" />

import type { Encoder, ReplyIdentity } from '../common/encoder.ts';
import type { EmbeddingsCall } from './decode.ts';

const toBase64 = (vector: number[]): string => new Uint8Array(Float32Array.from(vector).buffer).toBase64();

export function embeddingsEncoder({ base64 }: EmbeddingsCall, { model }: ReplyIdentity): Encoder {
  return {
    whole: ({ vectors }, { tokens }) => ({
      object: 'list',
      data: vectors.map((vector, index) => ({
        object: 'embedding',
        index,
        embedding: base64 ? toBase64(vector) : vector,
      })),
      model,
      usage: { prompt_tokens: tokens.input, total_tokens: tokens.input },
    }),
  };
}
