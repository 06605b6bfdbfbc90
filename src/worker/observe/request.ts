import type { RunMetadata } from '../../protocol/record.ts';
import type { Exchange } from '../exchange.ts';
import type { JsonDocument } from '../json/document.ts';
import { lastWords, PromptEstimate } from './prompt.ts';
import { PREVIEW_LENGTH, PREVIEW_SOURCE_LENGTH } from './redact.ts';

const METADATA_KEYS = ['workspace', 'task_id', 'principal'] as const;
const MAX_METADATA_LENGTH = 256;

function readMetadata({ caller, request, notes }: Exchange, json: JsonDocument | null): RunMetadata {
  const metadata: RunMetadata = {};
  const given = json?.field('metadata');
  for (const key of METADATA_KEYS) {
    let value = json?.string(json.member(given, key), PREVIEW_SOURCE_LENGTH);
    if (key === 'principal') {
      value ||= (caller.principalHeader && request.headers.get(caller.principalHeader)) || undefined;
      value ||= json?.string(json.field('user'), PREVIEW_SOURCE_LENGTH);
    }
    if (value) metadata[key] = notes.label(value, MAX_METADATA_LENGTH);
  }
  return metadata;
}

export function observeHeaders({ request, record, notes }: Exchange): void {
  const userAgent = request.headers.get('user-agent');
  record.user_agent = userAgent && notes.label(userAgent, PREVIEW_LENGTH);
}

/** Copies the caller's claims to the record. They are read after routing, and so can never affect it. */
export function observeBody(exchange: Exchange, json: JsonDocument | null): void {
  const { record, notes } = exchange;
  record.metadata = readMetadata(exchange, json);
  if (!json) return;
  notes.prompt = new PromptEstimate(json);
  if (!notes.previews) return;
  exchange.beforeWriting(() => {
    record.preview.request = notes.preview(lastWords(json));
  });
}
