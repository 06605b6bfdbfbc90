import type { Call } from '../rig/caller.ts';
import { seededBytes } from './random.ts';
import type { TextMaker } from './texts.ts';

/** The two differ, so that every passthrough request is spliced. */
export const MODEL = 'bench-model';
export const SERVED_MODEL = 'org/served-model';

export type TextApi = 'chat' | 'responses' | 'messages' | 'completions';

export interface Message {
  role: string;
  content: string | object[];
}

/** `model` comes last, as Python's SDK sends it, so that the whole body must be read to find it. */
export function jsonCall(path: string, fields: object, model = MODEL): Call {
  return { path, body: Buffer.from(JSON.stringify({ ...fields, model })) };
}

export function textCall(api: TextApi, messages: Message[], fields: object = {}, model = MODEL): Call {
  switch (api) {
    case 'chat':
      return jsonCall('chat/completions', { messages, ...fields }, model);
    case 'responses':
      return jsonCall('responses', { input: messages, store: false, ...fields }, model);
    case 'messages':
      return jsonCall('messages', { messages, max_tokens: 4096, ...fields }, model);
    case 'completions':
      return jsonCall('completions', { prompt: messages.map(({ content }) => content).join('\n'), ...fields }, model);
  }
}

/** Turns that alternate and end with the user's. */
export function conversation(text: TextMaker, turns: number, bytesPerTurn: number): Message[] {
  return Array.from({ length: turns }, (_, turn) => ({
    role: (turns - turn) % 2 ? 'user' : 'assistant',
    content: text(bytesPerTurn, `turn ${turn}`),
  }));
}

export function imageMessage(bytes: number): Message {
  const url = `data:image/png;base64,${seededBytes('image', bytes).toString('base64')}`;
  const content = [
    { type: 'text', text: 'What is in this picture?' },
    { type: 'image_url', image_url: { url } },
  ];
  return { role: 'user', content };
}

export function uploadCall(path: string, field: string, bytes: number): Call {
  const boundary = '----bench7MA4YWxkTrZu0gW';
  const part = (headers: string): string => `--${boundary}\r\nContent-Disposition: form-data; ${headers}\r\n\r\n`;
  const body = Buffer.concat([
    Buffer.from(part(`name="${field}"; filename="upload.bin"\r\nContent-Type: application/octet-stream`)),
    seededBytes('upload', bytes),
    Buffer.from(`\r\n${part('name="model"')}${MODEL}\r\n--${boundary}--\r\n`),
  ]);
  return { path, body, contentType: `multipart/form-data; boundary=${boundary}` };
}
