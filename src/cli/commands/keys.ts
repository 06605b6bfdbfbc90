import type { Command } from 'commander';
import { CliError } from '../errors.ts';
import { formatTime, plural } from '../format.ts';
import { connect, connectToChange, type Gateway } from '../gateway.ts';
import { examples } from '../help.ts';
import { defineCredit } from '../keys/credit.ts';
import { printKeys } from '../keys/describe.ts';
import { readKeyFile } from '../keys/import-file.ts';
import { givenSettings, withSettingOptions } from '../keys/settings.ts';
import { warnOfUnpricedModels, warnOfUnpricedModelsInDryRun } from '../keys/unpriced.ts';
import { type JsonOption, note, print, printable, show, warn } from '../output.ts';
import { parseSpan } from '../values/time.ts';

const DEFAULT_GRACE_S = 3600;

/** A key may be made ahead of its model, so a name that the catalog lacks is allowed. Most are typing errors. */
async function warnOfUnknownModels(gateway: Gateway, names: string[]): Promise<void> {
  const [{ keys }, { catalog }] = await Promise.all([gateway.call('listKeys'), gateway.call('getCatalog')]);
  const wanted = new Set(names);
  const listed = keys.flatMap(({ name, models, revoked_at }) => (wanted.has(name) && !revoked_at && models) || []);
  const unknown = [...new Set(listed)].filter((model) => !Object.hasOwn(catalog.models, model));
  if (unknown.length) warn(printable(`the catalog has no model named ${unknown.join(', ')}.`));
}

async function create(name: string, options: JsonOption, command: Command): Promise<void> {
  const gateway = connectToChange();
  const settings = givenSettings(command);
  await warnOfUnpricedModels(gateway, [{ name, ...settings }]);
  const created = await gateway.call('createKey', { body: { name, ...settings } });
  show(options, created, ({ key }) => {
    print(key);
    note(`That is the key ${name}. It is shown only now, so store it.`);
  });
  if (settings.models) await warnOfUnknownModels(gateway, [name]);
}

async function list(options: JsonOption): Promise<void> {
  show(options, await connect().call('listKeys'), ({ keys }) => {
    if (keys.length) printKeys(keys);
    else print('There are no keys. Make one with `iop keys create NAME`.');
  });
}

async function update(name: string, options: JsonOption, command: Command): Promise<void> {
  const body = givenSettings(command);
  if (Object.keys(body).length === 0) {
    throw new CliError('There is nothing to change.', 'Give a setting, like --rpm 60, or --rpm none to lift it.');
  }
  const gateway = connectToChange();
  if (body.budget_usd || body.models !== undefined) {
    const stored = (await gateway.call('listKeys')).keys.find((key) => key.name === name && !key.revoked_at);
    if (stored) await warnOfUnpricedModels(gateway, [{ ...stored, ...body }]);
  }
  show(options, await gateway.call('updateKey', { params: { name }, body }), (key) => printKeys([key]));
  if (body.models) await warnOfUnknownModels(gateway, [name]);
}

async function rotate(name: string, options: JsonOption & { grace?: number }): Promise<void> {
  const grace_s = options.grace ?? DEFAULT_GRACE_S;
  show(options, await connectToChange().call('rotateKey', { params: { name }, body: { grace_s } }), ({ key }) => {
    const end = grace_s ? `at ${formatTime(new Date(Date.now() + grace_s * 1000).toISOString())}` : 'now';
    print(key);
    note(`That is the new key ${name}, shown only now. The old one stops working ${end}.`);
  });
}

async function revoke(name: string, options: JsonOption): Promise<void> {
  const revoked = await connectToChange().call('revokeKey', { params: { name } });
  show(options, revoked, () => print(`Revoked the key ${name}.`));
}

async function importKeys(file: string, options: JsonOption & { dryRun?: boolean }): Promise<void> {
  const keys = readKeyFile(file);
  if (options.dryRun) {
    await warnOfUnpricedModelsInDryRun(keys);
    return show(options, { keys }, () => print(`${file} is valid: ${plural(keys.length, 'key')}. None was imported.`));
  }
  const gateway = connectToChange();
  await warnOfUnpricedModels(gateway, keys);
  show(options, await gateway.call('importKeys', { body: { keys } }), ({ imported, unchanged }) =>
    print(`Imported ${plural(imported, 'key')}${unchanged ? `; ${unchanged} already there` : ''}.`),
  );
  const restricted = keys.flatMap(({ name, models }) => (models ? [name] : []));
  if (restricted.length) await warnOfUnknownModels(gateway, restricted);
}

export function define(command: Command): void {
  withSettingOptions(command.command('create').description('Make a key, and print it once').argument('<name>'))
    .option('--json', 'print {"name","key"}')
    .action(create);
  command
    .command('list')
    .description('List keys, their limits and spending')
    .option('--json', 'print JSON')
    .action(list);
  withSettingOptions(command.command('update').description('Change settings; "none" lifts one').argument('<name>'))
    .option('--json', 'print JSON')
    .action(update);
  defineCredit(command);
  command
    .command('rotate')
    .description('Give a key a new secret, keeping its settings and usage')
    .argument('<name>')
    .option('--grace <span>', 'how long the old secret still works (default: 1h)', parseSpan)
    .option('--json', 'print {"name","key"}')
    .action(rotate);
  command
    .command('revoke')
    .description('Stop a key at once')
    .argument('<name>')
    .option('--json', 'print JSON')
    .action(revoke);
  command
    .command('import')
    .description('Add existing keys by their SHA-256 hashes')
    .argument('<file>', 'CSV or JSON with name, sha256 and any settings')
    .option('--dry-run', 'read the file and import nothing')
    .option('--json', 'print JSON')
    .action(importKeys);
  examples(
    command,
    'iop keys create ci --team platform --models qwen --rpm 60',
    'iop keys create intern --budget-usd 20 --period month --expires 90d',
    'iop keys update ci --rpm none',
    'iop keys credit intern --usd 2.40',
    'iop keys rotate ci --grace 24h',
    'iop keys revoke intern',
    'iop keys import keys.csv',
  );
}
