import { createParser } from 'eventsource-parser';

/** What a caller would make of a reply, in any of the APIs. */
export interface Answer {
  /** The reply's text; for embeddings, the vectors as JSON. */
  text: string;
  /** Whether the reply said that it was finished. */
  finished: boolean;
  /** Whether it reported an error. */
  failed: boolean;
}

type Parts = { text?: string }[];

/** The fields read here, from a whole reply or one event of Chat, Completions, Responses, Messages or Ollama. */
interface Piece {
  type?: string;
  error?: unknown;
  choices?: { text?: string; delta?: Piece['message']; message?: Piece['message']; finish_reason?: string | null }[];
  delta?: string | { text?: string };
  output?: { content?: Parts }[];
  content?: Parts;
  message?: { content?: string | Parts };
  data?: { embedding: number[] }[];
  status?: string;
  stop_reason?: string;
}

function textOf(piece: Piece): string {
  const choice = piece.choices?.[0];
  const content = choice?.text ?? (choice?.delta ?? choice?.message ?? piece.message)?.content;
  if (typeof content === 'string') return content;
  if (piece.delta) return typeof piece.delta === 'string' ? piece.delta : (piece.delta.text ?? '');
  if (piece.data) return JSON.stringify(piece.data.map(({ embedding }) => embedding));
  const parts = piece.output?.flatMap((item) => item.content ?? []) ?? piece.content ?? [];
  return parts.map((part) => part.text).join('');
}

function isFinal({ choices, type, status, stop_reason, data }: Piece): boolean {
  const ended = type === 'response.completed' || type === 'message_stop' || status === 'completed';
  return ended || Boolean(choices?.[0]?.finish_reason ?? stop_reason ?? data);
}

/** Reads a JSON reply, or the whole events of a stream. Throws on one that is not JSON. */
export function readAnswer(body: Buffer): Answer {
  const source = body.toString();
  const pieces: Piece[] = [];
  if (source.trimStart().startsWith('{')) pieces.push(JSON.parse(source));
  else createParser({ onEvent: ({ data }) => data === '[DONE]' || pieces.push(JSON.parse(data)) }).feed(source);
  return {
    text: pieces.map(textOf).join(''),
    finished: pieces.some(isFinal),
    failed: pieces.some(({ error, type }) => Boolean(error) || type === 'error' || type === 'response.failed'),
  };
}
