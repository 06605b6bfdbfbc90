import { createWriteStream, existsSync, renameSync, rmSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { CliError, reasonOf } from '../errors.ts';
import { alreadyExists } from '../files.ts';
import { formatNumber } from '../format.ts';
import { note, paint } from '../output.ts';
import { withProgress } from '../progress.ts';

export interface DownloadOptions {
  output?: string;
  force?: boolean;
}

export function withDownloadOptions(command: Command): Command {
  return command
    .option('-o, --output <file>', 'write to this file instead of stdout')
    .option('--force', 'replace that file if it exists');
}

/** Through a draft, so that a download cut short never passes for a whole one, nor costs the file it would replace. */
async function saveAs(path: string, body: ReadableStream<Uint8Array>): Promise<void> {
  const draft = `${path}.${process.pid}.part`;
  const file = createWriteStream(draft, { mode: 0o600 });
  try {
    await withProgress(`Writing ${path}`, (relabel) => {
      file.on('drain', () => relabel(`Writing ${path}: ${formatNumber(file.bytesWritten)} bytes`));
      return pipeline(body, file);
    });
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
  note(`Wrote ${path} (${formatNumber(file.bytesWritten)} bytes).`);
}

async function* forTerminal(body: ReadableStream<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const bytes of body) yield paint(decoder.decode(bytes, { stream: true }).replaceAll('\r', ''));
}

/** Streams a reply to a file or to stdout, in flat memory. Only a terminal gets anything but the exact bytes. */
export async function download({ output, force }: DownloadOptions, request: () => Promise<Response>): Promise<Headers> {
  if (output && !force && existsSync(output)) throw alreadyExists(output);
  const response = await request();
  const body = response.body ?? new Blob([]).stream();
  try {
    if (output) await saveAs(output, body);
    else await pipeline(process.stdout.isTTY ? forTerminal(body) : body, process.stdout, { end: false });
  } catch (error) {
    throw new CliError(`The export${output ? ` to ${output}` : ''} did not finish: ${reasonOf(error)}.`);
  }
  return response.headers;
}
