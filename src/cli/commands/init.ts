import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { SecretName } from '../../protocol/catalog.ts';
import { askText, askYesOrNo, canAsk } from '../ask.ts';
import { SILENT_CUT } from '../catalog/ollama.ts';
import { type OutputOptions, printWritten, withOutputOptions, writeDraft } from '../catalog/write.ts';
import { CliError } from '../errors.ts';
import { alreadyExists, checked } from '../files.ts';
import { tokenFromEnvironment } from '../gateway.ts';
import { examples } from '../help.ts';
import { type Choices, draftFor, goesByRunner, needsUsageOption } from '../init/draft.ts';
import { probe, type Server } from '../init/probe.ts';
import { type JsonOption, note, printable, show, warn } from '../output.ts';
import { withProgress } from '../progress.ts';
import { parseCount } from '../values/number.ts';
import { baseUrl } from '../values/url.ts';

interface Options extends OutputOptions, JsonOption {
  apiKeyEnv?: string;
  includeUsage?: boolean;
  passthrough?: boolean;
  numCtx?: number;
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

async function wantsExactUsage(servers: Server[], choices: Choices, { includeUsage }: Options): Promise<boolean> {
  if (includeUsage !== undefined || !servers.some((server) => needsUsageOption(server, choices)))
    return includeUsage ?? false;
  if (canAsk())
    return askYesOrNo('Ask for exact token counts in streams? Callers then get one more chunk, with usage.');
  note(
    'Token counts of streams will be estimated. For exact ones, use --include-usage or see the comments in the file.',
  );
  return false;
}

function explainOllama(server: Server, choices: Choices): void {
  if (server.engine !== 'ollama') return;
  if (!goesByRunner(server, choices)) {
    const why = server.needsKey ? 'needs a key, which a runner cannot send' : 'is passed through';
    warn(`${server.url} ${why}. ${SILENT_CUT}. Start it with an OLLAMA_CONTEXT_LENGTH that no prompt exceeds.`);
    return;
  }
  const raise = choices.contextTokens ? '' : ' Raise the context with --num-ctx.';
  note(`${SILENT_CUT}. So a runner serves it, and refuses such a prompt.${raise}`);
}

async function init(given: string[], options: Options): Promise<void> {
  const { output, force, apiKeyEnv } = options;
  if (!force && existsSync(output)) throw alreadyExists(output);
  const key = serverKey(apiKeyEnv);
  const urls = await serverUrls(given);
  const servers = await withProgress('Asking for the models', () => Promise.all(urls.map((url) => probe(url, key))));
  const choices = { keySecret: apiKeyEnv, passthrough: options.passthrough ?? false, contextTokens: options.numCtx };
  if (options.numCtx && !servers.some((server) => goesByRunner(server, choices))) {
    throw new CliError('--num-ctx is for an Ollama that a runner serves, and none of these servers is one.');
  }
  for (const server of servers) {
    const { url, engine, models } = server;
    note(printable(`${url}: ${engine ?? 'an OpenAI-compatible server'}, with ${models.join(', ')}`));
    explainOllama(server, choices);
  }
  const draft = draftFor(servers, choices, await wantsExactUsage(servers, choices, options));
  show(options, writeDraft(draft, options), printWritten);
}

export function define(command: Command): void {
  withOutputOptions(
    command.argument('[urls...]', 'running vLLM, SGLang, llama.cpp or Ollama servers; asked for if left out'),
  )
    .option('--api-key-env <NAME>', "the environment variable that holds the servers' key")
    .option('--num-ctx <tokens>', "the context of Ollama's models (default: Ollama's own)", parseCount)
    .option('--passthrough', "use Ollama's /v1, which silently cuts long prompts, in place of a runner")
    .option('--include-usage', 'have streams report exact token counts, where the engine must be asked')
    .option('--no-include-usage', 'leave streams as callers ask for them')
    .option('--json', 'print JSON')
    .action(init);
  examples(
    command,
    'iop init',
    'iop init http://127.0.0.1:8000 --include-usage',
    'iop init http://127.0.0.1:11434 --num-ctx 32768',
    'iop init https://gpu-a.example.com --api-key-env GPU_A_KEY',
  );
}
