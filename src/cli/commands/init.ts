import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { SecretName } from '../../protocol/catalog.ts';
import { askText, askYesOrNo, canAsk } from '../ask.ts';
import { CATALOG_FILE, summarize } from '../catalog/file.ts';
import { type OutputOptions, withOutputOptions, writeCatalog } from '../catalog/write.ts';
import { CliError } from '../errors.ts';
import { alreadyExists, checked } from '../files.ts';
import { tokenFromEnvironment } from '../gateway.ts';
import { examples } from '../help.ts';
import { draftFor, needsUsageOption } from '../init/draft.ts';
import { probe, type Server } from '../init/probe.ts';
import { type JsonOption, note, print, printable, show } from '../output.ts';
import { withProgress } from '../progress.ts';
import { shellWord } from '../values/shell.ts';
import { baseUrl } from '../values/url.ts';

interface Options extends OutputOptions, JsonOption {
  apiKeyEnv?: string;
  includeUsage?: boolean;
}

async function serverUrls(given: string[]): Promise<string[]> {
  if (given.length === 0 && !canAsk()) {
    throw new CliError('No server was named.', 'Give its address: iop init http://127.0.0.1:8000');
  }
  const texts = given.length
    ? given
    : [await askText('Where are your servers? (URLs, with spaces between)', 'http://127.0.0.1:8000')];
  const urls = texts.flatMap((text) => text.split(/[\s,]+/)).filter(Boolean);
  return [...new Set(urls.map((url) => baseUrl(url, "A server's address")))];
}

function serverKey(name: string | undefined): string | undefined {
  if (name === undefined) return undefined;
  const key = tokenFromEnvironment(checked('--api-key-env', SecretName, name));
  if (!key) throw new CliError(`${name} is not set.`, "Set it to the server's key, and run this again.");
  return key;
}

async function wantsExactUsage(servers: Server[], { includeUsage }: Options): Promise<boolean> {
  if (includeUsage !== undefined || !servers.some(needsUsageOption)) return includeUsage ?? false;
  if (canAsk())
    return askYesOrNo('Ask for exact token counts in streams? Callers then get one more chunk, with usage.');
  note(
    'Token counts of streams will be estimated. For exact ones, use --include-usage or see the comments in the file.',
  );
  return false;
}

async function init(given: string[], options: Options): Promise<void> {
  const { output, force, apiKeyEnv } = options;
  if (!force && existsSync(output)) throw alreadyExists(output);
  const key = serverKey(apiKeyEnv);
  const urls = await serverUrls(given);
  const servers = await withProgress('Asking for the models', () => Promise.all(urls.map((url) => probe(url, key))));
  for (const { url, engine, models } of servers) {
    note(printable(`${url}: ${engine ?? 'an OpenAI-compatible server'}, with ${models.join(', ')}`));
  }
  const draft = draftFor(servers, { includeUsage: await wantsExactUsage(servers, options), keySecret: apiKeyEnv });
  show(options, { file: output, catalog: writeCatalog(draft, options) }, ({ catalog }) => {
    const flag = output === CATALOG_FILE ? '' : ` --config ${shellWord(output)}`;
    print(`Wrote ${output}: ${summarize(catalog)}. Serve it with \`iop dev${flag}\`.`);
  });
}

export function define(command: Command): void {
  withOutputOptions(
    command.argument('[urls...]', 'running vLLM, SGLang, llama.cpp or Ollama servers; asked for if left out'),
  )
    .option('--api-key-env <NAME>', "the environment variable that holds the servers' key")
    .option('--include-usage', 'have streams report exact token counts, where the engine must be asked')
    .option('--no-include-usage', 'leave streams as callers ask for them')
    .option('--json', 'print JSON')
    .action(init);
  examples(
    command,
    'iop init',
    'iop init http://127.0.0.1:8000 http://127.0.0.1:11434 --include-usage',
    'iop init https://gpu-a.example.com --api-key-env GPU_A_KEY',
  );
}
