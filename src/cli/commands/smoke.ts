import { type Command, InvalidArgumentError, Option } from 'commander';
import * as z from 'zod';
import { formatMs } from '../format.ts';
import { connect, type Gateway } from '../gateway.ts';
import { examples } from '../help.ts';
import { type JsonOption, print, printable, show } from '../output.ts';
import { withProgress } from '../progress.ts';
import { directHeaders, endedRecord, targetAt, withCallerKey } from '../smoke/calls.ts';
import { type Measurement, measure } from '../smoke/measure.ts';
import { printTable } from '../table.ts';
import { parseCount } from '../values/number.ts';
import { parseSpan } from '../values/time.ts';
import { baseUrl } from '../values/url.ts';

interface Options extends JsonOption {
  direct?: string;
  directModel?: string;
  directKeyEnv?: string;
  prompt: string;
  maxTokens: number;
  fields?: Record<string, unknown>;
  timeout: number;
}

interface Calls {
  iop: Measurement & { request_id: string | null; provider: string | null; inserted: string[] };
  direct: (Measurement & { model: string }) | null;
}

function parseFields(text: string): Record<string, unknown> {
  try {
    return z.record(z.string(), z.unknown()).parse(JSON.parse(text));
  } catch {
    throw new InvalidArgumentError(`Give a JSON object, like '{"temperature":0.6}'.`);
  }
}

/** The gateway goes first, because its record tells what the provider calls the model. */
async function makeCalls(
  gateway: Gateway,
  model: string,
  directUrl: string | undefined,
  options: Options,
): Promise<Calls> {
  const messages = [{ role: 'user', content: options.prompt }];
  const body = { model, messages, temperature: 0, max_tokens: options.maxTokens, ...options.fields, stream: true };
  const timeoutS = options.timeout;
  const { result, requestId } = await withCallerKey(gateway, (key) =>
    withProgress(`Calling ${model} through IOP`, () =>
      measure({ url: `${gateway.url}/v1`, headers: { authorization: `Bearer ${key}` }, body, timeoutS }),
    ),
  );
  const record = requestId && result.status !== 401 ? await endedRecord(gateway, requestId) : undefined;
  const iop = {
    ...result,
    request_id: requestId,
    provider: record?.provider ?? null,
    inserted: record?.inserted ?? [],
  };
  if (!directUrl) return { iop, direct: null };

  const target = targetAt((await gateway.call('getCatalog')).catalog, record?.model ?? model, directUrl);
  const served = options.directModel ?? target?.model ?? record?.served_model ?? model;
  const headers = directHeaders(target?.provider, options.directKeyEnv);
  const direct = await withProgress(`Calling ${directUrl}`, () =>
    measure({ url: directUrl, headers, body: { ...body, model: served }, timeoutS }),
  );
  return { iop, direct: { ...direct.result, model: served } };
}

function problemsOf({ iop, direct }: Calls): string[] {
  const problems = [];
  if (direct?.error) problems.push(`The direct call failed: ${direct.error}`);
  if (iop.error) problems.push(`The call through IOP failed: ${iop.error}`);
  if (direct && problems.length === 0 && direct.reasoning !== iop.reasoning && iop.inserted.length === 0) {
    problems.push(`Reasoning appeared only ${iop.reasoning ? 'through IOP' : 'in the direct call'}.`);
  }
  return problems;
}

function printCalls({ iop, direct }: Calls): void {
  const rows = [...(direct ? [{ ...direct, call: 'direct', provider: null }] : []), { ...iop, call: 'through IOP' }];
  printTable(rows, [
    { title: 'CALL', cell: ({ call }) => call },
    { title: 'STATUS', cell: ({ status }) => status?.toString(), style: ({ error }) => (error ? 'red' : 'green') },
    { title: 'FIRST CONTENT', cell: ({ first_content_ms }) => formatMs(first_content_ms), right: true },
    { title: 'TOTAL', cell: ({ total_ms }) => formatMs(total_ms), right: true },
    { title: 'REASONING', cell: ({ reasoning }) => (reasoning ? 'yes' : 'no') },
    { title: 'FINISH', cell: ({ finish_reason }) => finish_reason },
    { title: 'PROVIDER', cell: ({ provider }) => provider },
  ]);
  print('');
  if (iop.inserted.length) print(printable(`The catalog added ${iop.inserted.join(', ')} to the call through IOP.`));
  if (direct && !direct.error && !iop.error) {
    print(direct.content === iop.content ? 'Both calls gave the same text.' : 'The two texts differ.');
  }
  if (iop.request_id) print(`The record: iop ledger show ${iop.request_id}`);
}

async function smoke(model: string, options: Options): Promise<void> {
  const directUrl = options.direct === undefined ? undefined : baseUrl(options.direct, '--direct');
  const calls = await makeCalls(connect(), model, directUrl, options);
  const problems = problemsOf(calls);
  show(options, { ok: problems.length === 0, problems, ...calls }, () => {
    printCalls(calls);
    for (const problem of problems) print(printable(problem), 'red');
  });
  if (problems.length) process.exitCode = 1;
}

export function define(command: Command): void {
  command
    .argument('<model>', 'a name in the catalog')
    .option('--direct <url>', "the engine's own address, to compare with")
    .option('--direct-model <name>', "the engine's name for the model (default: from the catalog)")
    .option('--direct-key-env <NAME>', "the environment variable that holds the engine's key")
    .option('--prompt <text>', 'what to ask', 'Say hello in one short sentence.')
    .option('--max-tokens <n>', 'the cap on each reply', parseCount, 512)
    .option('--fields <json>', 'further request fields, sent in both calls', parseFields)
    .addOption(new Option('--timeout <span>', 'how long each call may take').argParser(parseSpan).default(300, '5m'))
    .option('--json', 'print JSON')
    .action(smoke);
  examples(
    command,
    'iop smoke qwen --direct http://127.0.0.1:8000',
    `iop smoke qwen --direct http://127.0.0.1:8000 --fields '{"chat_template_kwargs":{"enable_thinking":false}}'`,
  );
}
