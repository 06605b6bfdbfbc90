import { createParser } from 'eventsource-parser';
import { concatBytes, decodeText, MIB } from '../bytes.ts';
import { searchable } from '../node-builtins.ts';
import type { ReplyNotes } from '../observe/notes.ts';
import { repliesIn } from '../usage/fan-out.ts';
import { chatDialect } from './chat/read.ts';
import { type Dialect, type Fields, fields } from './common/fields.ts';
import { isError, noteError, noteUsage } from './common/read.ts';
import { readUsage } from './common/usage.ts';
import type { Endpoint } from './endpoints.ts';
import { messagesDialect } from './messages/read.ts';
import { endingOf } from './responses/ending.ts';
import { responsesDialect } from './responses/read.ts';

const MAX_PARSED_BYTES = 4 * MIB;
const MAX_ERROR_BYTES = MIB;
const EDGE_BYTES = 4096;

/** Is shown a provider's reply, to take notes. It may not keep the bytes, and whatever they are it does not throw. */
export interface ReplyReader {
  push(bytes: Uint8Array): void;
  /** Called only when the reply came whole. */
  end(): void;
}

export function dialectFor(endpoint: Endpoint, notes: ReplyNotes, onIds?: (ids: string[]) => void): Dialect {
  if (endpoint.api === 'chat' || endpoint.api === 'completions') return chatDialect(notes);
  if (endpoint.api === 'responses') return responsesDialect(notes, onIds);
  if (endpoint.api === 'messages') return messagesDialect(notes);
  return (event) => noteUsage(notes, event.usage);
}

/** For a stored response that is read back or cancelled, which shows whether its background work is over. */
export function endingDialect(notes: ReplyNotes): Dialect {
  return (event) => {
    notes.ending = endingOf(fields(event.response ?? event)) ?? notes.ending;
  };
}

/** Says whether it was JSON. */
function readDocument(text: string, notes: ReplyNotes, dialect: Dialect): boolean {
  try {
    const event: Fields = fields(JSON.parse(text));
    if (isError(event)) noteError(notes, event);
    dialect(event);
    return true;
  } catch {
    notes.parseError('invalid_json', text);
    return false;
  }
}

function readError(text: string, notes: ReplyNotes): void {
  try {
    noteError(notes, fields(JSON.parse(text)));
  } catch {
    notes.fail('provider_error', text);
  }
}

export function eventStreamReader(notes: ReplyNotes, dialect: Dialect): ReplyReader {
  const decoder = new TextDecoder();
  let overflowed = false;
  const parser = createParser({
    maxBufferSize: MAX_PARSED_BYTES,
    onEvent: ({ data }) => {
      if (data === '[DONE]') notes.complete();
      else if (data) readDocument(data, notes, dialect);
    },
    onError: (error) => {
      if (error.type === 'max-buffer-size-exceeded') overflowed = true;
      // Some llama-servers send an error under a field of their own.
      else if (error.field === 'error') readError(error.value ?? '', notes);
      else if (error.type === 'unknown-field') notes.parseError('not_an_event', error.line ?? '');
    },
  });
  return {
    push(bytes) {
      parser.feed(decoder.decode(bytes, { stream: true }));
      if (!overflowed) return;
      notes.parseError('event_too_large', '');
      overflowed = false;
      parser.reset();
    },
    // The last event counts even if its blank line never came.
    end: () => parser.feed('\n\n'),
  };
}

/** Finds `usage` at the start or the end of a document that is too large, or too dull, to parse. */
function usageNear(edge: Uint8Array): unknown {
  const at = searchable(edge).lastIndexOf('"usage"');
  const found = at < 0 ? null : /^"usage"\s*:\s*(\{(?:[^{}]|\{[^{}]*\})*\})/.exec(decodeText(edge.subarray(at)));
  try {
    return found && JSON.parse(found[1] as string);
  } catch {
    return undefined;
  }
}

function noteEdges({ reports, fanOut }: ReplyNotes, head: Uint8Array, tail: Uint8Array): void {
  const report = readUsage(usageNear(tail) ?? usageNear(head));
  if (!report) return;
  const replies = repliesIn(fanOut);
  // llama.cpp, which is known by its timings, counts the first choice alone.
  if (replies === 1 || searchable(tail).indexOf('"timings"') < 0) reports.total(report);
  else {
    const { input = 0, output = 0 } = report;
    reports.total({ input: (input * replies) / fanOut.choicesPerPrompt, output: output * replies }, 'all');
  }
}

/** Says whether there is memory for a reply of this size. */
type MayHold = (bytes: number) => boolean;

/** Reads a JSON reply whole while it may be held, and past that only its two ends. */
function documentReader(notes: ReplyNotes, mayHold: MayHold, read: (text: string) => void): ReplyReader {
  let chunks: Uint8Array[] = [];
  let size = 0;
  let head: Uint8Array | undefined;
  return {
    push(bytes) {
      size += bytes.length;
      if (!head && mayHold(size)) {
        chunks.push(bytes.slice());
        return;
      }
      head ??= concatBytes([...chunks, bytes.subarray(0, EDGE_BYTES)]).slice(0, EDGE_BYTES);
      chunks = [concatBytes([...chunks, bytes.subarray(-EDGE_BYTES)]).slice(-EDGE_BYTES)];
    },
    end() {
      if (head) noteEdges(notes, head, concatBytes(chunks));
      else if (size) read(decodeText(concatBytes(chunks)));
    },
  };
}

export function jsonReader(endpoint: Endpoint, notes: ReplyNotes, dialect: Dialect, mayHold: MayHold): ReplyReader {
  // Vectors and images make up nearly all of the other replies, and the ledger wants none of that.
  const maxBytes =
    endpoint.spends === 'input_and_output' || endpoint.spends === 'nothing' ? MAX_PARSED_BYTES : EDGE_BYTES;
  return documentReader(
    notes,
    (bytes) => bytes <= maxBytes && mayHold(bytes),
    (text) => {
      notes.cutShort = !readDocument(text, notes, dialect);
      if (!notes.cutShort) notes.sawWholeReply();
    },
  );
}

export function errorReader(notes: ReplyNotes): ReplyReader {
  return documentReader(
    notes,
    (bytes) => bytes <= MAX_ERROR_BYTES,
    (text) => readError(text, notes),
  );
}

export const IGNORING_READER: ReplyReader = { push() {}, end() {} };
