import * as z from 'zod';
import type { RunImage, RunMessage, RunTool, RunToolCall } from '../../../protocol/run.ts';
import { because, JsonObject, maybe } from './schema.ts';

/** What one content part adds to its message. */
export interface Piece {
  readonly text?: string;
  readonly reasoning?: string;
  readonly image?: RunImage;
  readonly call?: RunToolCall;
}

export const textPart = (text: string): object => ({ type: 'text', text });

export const NO_FETCHING = 'IOP fetches no images; send the image itself, in base64';

const DATA_URL = /^data:(image\/[\w.+-]{1,64})(?:;[\w=.-]{1,64}){0,4};base64,/i;

export const Base64 = z
  .string()
  .transform((data) => data.replace(/\s+/g, ''))
  .refine((data) => data.length > 0 && !/[^A-Za-z0-9+/=]/.test(data), 'expected base64');

export const ImageUrl = z
  .string()
  .refine((url) => /^data:/i.test(url), { ...because(`${NO_FETCHING}, as a data: URL`), abort: true })
  .regex(DATA_URL, 'expected data:image/TYPE;base64,DATA')
  .transform((url) => ({ media_type: DATA_URL.exec(url)?.[1] ?? '', data: url.slice(url.indexOf(',') + 1) }))
  .pipe(z.object({ media_type: z.string(), data: Base64 }));

export const Role = z
  .enum(['system', 'developer', 'user', 'assistant'])
  .transform((role) => (role === 'developer' ? 'system' : role));

const MAX_TOOL_NAME_CHARS = 256;

/** Bounded, because a name is repeated in each tool of its namespace and in each result of its call. */
export const ToolName = z.string().min(1).max(MAX_TOOL_NAME_CHARS);

export const functionFields = {
  name: ToolName,
  description: maybe(z.string()),
  parameters: maybe(JsonObject),
};

export function toolOf({ name, description, parameters }: z.output<z.ZodObject<typeof functionFields>>): RunTool {
  return { name, description, parameters: parameters ?? { type: 'object', properties: {} } };
}

export const NO_FORCED_CALL = 'this model cannot be made to call a tool; use "auto" or "none"';

/** OpenAI's `tool_choice`, as far as it can be honoured. */
export const ToolChoice = maybe(
  z.custom<'auto' | 'none'>((choice) => choice === 'auto' || choice === 'none', because(NO_FORCED_CALL)),
);

export function messageOf(role: RunMessage['role'], pieces: readonly Piece[], tool_call_id?: string): RunMessage {
  const all = <Key extends keyof Piece>(key: Key): NonNullable<Piece[Key]>[] | undefined => {
    const values = pieces.flatMap((piece) => (piece[key] ? [piece[key]] : []));
    return values.length ? values : undefined;
  };
  return {
    role,
    text: all('text')?.join('\n') ?? '',
    reasoning: all('reasoning')?.join('\n'),
    images: all('image'),
    tool_calls: all('call'),
    tool_call_id,
  };
}
