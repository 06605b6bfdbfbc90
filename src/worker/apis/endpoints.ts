import type { Api } from '../../protocol/catalog.ts';
import type { ErrorDialect } from '../errors.ts';

export interface Endpoint {
  /** Under /v1, and under a provider's base URL. */
  readonly path: string;
  readonly api: Api | 'embeddings' | 'count_tokens' | 'other';
  /** Which tokens a call spends, and so which may be estimated when the provider is silent. */
  readonly spends: 'input_and_output' | 'input' | 'unknown' | 'nothing';
  /** Takes a multipart form as well as JSON. */
  readonly multipart?: true;
  readonly errors: ErrorDialect;
}

const LISTED: Endpoint[] = [
  { path: 'chat/completions', api: 'chat', spends: 'input_and_output', errors: 'openai' },
  { path: 'responses', api: 'responses', spends: 'input_and_output', errors: 'openai' },
  { path: 'completions', api: 'completions', spends: 'input_and_output', errors: 'openai' },
  { path: 'messages', api: 'messages', spends: 'input_and_output', errors: 'anthropic' },
  { path: 'messages/count_tokens', api: 'count_tokens', spends: 'nothing', errors: 'anthropic' },
  { path: 'embeddings', api: 'embeddings', spends: 'input', errors: 'openai' },
  { path: 'rerank', api: 'other', spends: 'input', errors: 'openai' },
  { path: 'score', api: 'other', spends: 'input', errors: 'openai' },
  { path: 'moderations', api: 'other', spends: 'input', errors: 'openai' },
  { path: 'audio/speech', api: 'other', spends: 'input', errors: 'openai' },
  { path: 'audio/transcriptions', api: 'other', spends: 'unknown', multipart: true, errors: 'openai' },
  { path: 'audio/translations', api: 'other', spends: 'unknown', multipart: true, errors: 'openai' },
  { path: 'images/generations', api: 'other', spends: 'unknown', errors: 'openai' },
  { path: 'images/edits', api: 'other', spends: 'unknown', multipart: true, errors: 'openai' },
];

/** An exact list, because engines keep administrative endpoints under /v1 too. */
export const ENDPOINTS: ReadonlyMap<string, Endpoint> = new Map(LISTED.map((endpoint) => [endpoint.path, endpoint]));

/** An endpoint that only a provider's `paths` allows. */
export function extraEndpoint(path: string): Endpoint {
  return { path, api: 'other', spends: 'unknown', multipart: true, errors: 'openai' };
}
