import { decodeText } from '../../bytes.ts';
import { GatewayError } from '../../errors.ts';
import { searchable } from '../../node-builtins.ts';
import type { Envelope } from './envelope.ts';
import { ambiguousModel, MAX_MODEL_LENGTH, missingModel } from './model.ts';

const MAX_PARTS = 1000;
const MAX_PART_HEADER_BYTES = 8192;

interface Part {
  name: string;
  headers: string;
  start: number;
  end: number;
}

function malformed(reason: string): GatewayError {
  return new GatewayError('invalid_request', `The multipart body cannot be read: ${reason}.`);
}

function boundaryOf(contentType: string): string {
  const match = /;\s*boundary=(?:"([^"\\]{1,70})"|([^\s";,]{1,70}))\s*(?:;|$)/i.exec(contentType);
  const rest = match && contentType.replace(match[0], '');
  if (!match || /boundary/i.test(rest ?? '')) throw malformed('Content-Type must give one boundary');
  return (match[1] ?? match[2]) as string;
}

/** Refuses every spelling on which parsers disagree, since one of them might find a `model` there. */
function partName(headers: string): string {
  const lines = headers.split('\r\n');
  const dispositions = lines.filter((line) => /content-disposition/i.test(line));
  const parameters = dispositions[0]?.match(/;\s*name\s*[*=]/gi) ?? [];
  const name = /^content-disposition:\s*form-data\s*(?:;.*)?;\s*name=(?:"([^"\\%]*)"|([\w.[\]-]+))\s*(?:;|$)/i.exec(
    dispositions[0] ?? '',
  );
  if (!name || dispositions.length > 1 || parameters.length > 1 || lines.some((line) => /^\s|[\r\n]/.test(line))) {
    throw malformed('each part needs one Content-Disposition line with one plain name');
  }
  return (name[1] ?? name[2]) as string;
}

function readParts(bytes: Uint8Array, boundary: string): Part[] {
  const haystack = searchable(bytes);
  const delimiter = `--${boundary}`;
  const pairAt = (at: number): string => String.fromCharCode(bytes[at] ?? 0, bytes[at + 1] ?? 0);
  // Some parsers take a boundary after a bare line feed, or in the middle of a line, so none may stand there.
  const find = (from: number): number => {
    const at = haystack.indexOf(delimiter, from);
    if (at > 0 && pairAt(at - 2) !== '\r\n') throw malformed('a boundary is not at the start of a CRLF line');
    return at;
  };

  const parts: Part[] = [];
  let at = find(0);
  while (at >= 0 && pairAt(at + delimiter.length) === '\r\n') {
    if (parts.length === MAX_PARTS)
      throw new GatewayError('request_too_large', `The form has over ${MAX_PARTS} parts.`);
    const headerStart = at + delimiter.length + 2;
    const headerEnd = haystack.indexOf('\r\n\r\n', headerStart);
    at = find(headerStart);
    if (at < 0) break;
    if (headerEnd < 0 || headerEnd + 6 > at || headerEnd - headerStart > MAX_PART_HEADER_BYTES) {
      throw malformed("a part's headers do not end");
    }
    const headers = decodeText(bytes.subarray(headerStart, headerEnd));
    parts.push({ name: partName(headers), headers, start: headerEnd + 4, end: at - 2 });
  }
  if (at < 0 || pairAt(at + delimiter.length) !== '--' || find(at + delimiter.length) >= 0) {
    throw malformed('it does not end with its closing boundary');
  }
  return parts;
}

export function readMultipart(bytes: Uint8Array, contentType: string): Envelope {
  const parts = readParts(bytes, boundaryOf(contentType));
  const textOf = ({ start, end }: Part): string =>
    decodeText(bytes.subarray(start, Math.min(end, start + MAX_MODEL_LENGTH * 4)));
  const [part, ...others] = parts.filter(({ name }) => name.trim().toLowerCase() === 'model');
  if (others.length) throw ambiguousModel('the form has it more than once');
  if (part?.name !== 'model' || part.start === part.end) throw missingModel();
  if (/encoding:\s*(base64|quoted)|charset="?utf-?(7|16|32)/i.test(part.headers)) {
    throw ambiguousModel('its part must be plain UTF-8 text');
  }
  return {
    bytes,
    json: null,
    model: textOf(part),
    stream: parts.some((other) => other.name === 'stream' && /^true$/i.test(textOf(other))),
    rename: (text) => ({ start: part.start, end: part.end, text }),
  };
}
