import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CliError } from '../../src/cli/errors.ts';
import { csvRows } from '../../src/cli/keys/import-csv.ts';
import { readKeyFile } from '../../src/cli/keys/import-file.ts';
import { startGateway } from '../support/gateway.ts';
import { catalogFor, startProvider } from '../support/provider.ts';
import { against, failureOf, folder, iop, jsonOf, sample } from './support/cli.ts';

describe('against a gateway', () => {
  let gateway;
  let provider;
  const cli = (args) => iop(args, against(gateway));
  const statusWith = async (key) => (await gateway.chat('m', {}, { key })).status;
  const stored = async (name) => (await gateway.admin.call('listKeys')).keys.find((key) => key.name === name);

  beforeAll(async () => {
    provider = await startProvider();
    const catalog = catalogFor(provider, { price: { input: 1, output: 2 } });
    catalog.models.other = catalog.models.m;
    gateway = await startGateway({ catalog });
  });
  afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

  test('a key is made with every setting, changed, rotated and revoked', async () => {
    const limits = '--rpm 60 --tpm 90,000 --concurrency 2 --budget-tokens 1e6 --budget-usd 12.50 --period month';
    const made = await jsonOf(cli(`keys create app --team web --models m ${limits} --expires 2099-01-31 --json`));
    expect(Object.keys(made)).toEqual(['name', 'key']);
    expect(await statusWith(made.key)).toBe(200);
    expect(await stored('app')).toMatchObject({
      team: 'web',
      models: ['m'],
      rpm: 60,
      tpm: 90_000,
      concurrency: 2,
      budget_tokens: 1_000_000,
      budget_usd: 12.5,
      period: 'month',
      expires_at: '2099-01-31T00:00:00.000Z',
    });

    expect(await jsonOf(cli('keys update app --rpm none --team api --json'))).toMatchObject({
      rpm: null,
      team: 'api',
      tpm: 90_000,
    });
    const listed = (await cli('keys list')).stdout;
    expect(listed).toMatch(/app .* active +api +m +90,000 tpm, 2 at once/);
    expect(listed).not.toContain(made.key);

    const rotated = await cli('keys rotate app --grace 0');
    expect(rotated.stderr).toContain(gateway.url);
    expect([await statusWith(made.key), await statusWith(rotated.stdout)]).toEqual([401, 200]);
    await jsonOf(cli('keys revoke app --json'));
    expect(await statusWith(rotated.stdout)).toBe(401);
  });

  test('a model that the catalog lacks is pointed out', async () => {
    const { exitCode, stderr } = await cli('keys create typo --models m,othre');
    expect([exitCode, stderr]).toEqual([0, expect.stringContaining('no model named othre.')]);
    const cwd = folder({ 'k.csv': `name,sha256,models\ngrouped,${'c'.repeat(64)},"m,beta-models"` });
    expect((await iop('keys import k.csv', { cwd, ...against(gateway) })).stderr).toContain('named beta-models.');
  });

  test('imported keys keep working, and a second import changes nothing', async () => {
    expect(await jsonOf(cli(['keys', 'import', sample('keys.csv'), '--json']))).toEqual({ imported: 3, unchanged: 0 });
    expect(await statusWith('sk-old-ci')).toBe(200);
    expect(await stored('José')).toMatchObject({ team: 'research', budget_usd: 1250.5, rpm: null });
    expect(await jsonOf(cli(['keys', 'import', sample('keys.csv'), '--json']))).toEqual({ imported: 0, unchanged: 3 });
  });

  test('one bad row imports nothing, and a key pasted in place of its hash is not echoed', async () => {
    const cwd = folder({ 'k.csv': `name,sha256\ngood,${'a'.repeat(64)}\nbad,sk-canary\n` });
    const said = await failureOf(iop('keys import k.csv', { cwd, ...against(gateway) }));
    expect(said).toMatch(/line 3: sha256: give the key's SHA-256/);
    expect(said).not.toContain('canary');
    expect(await stored('good')).toBeUndefined();
  });
});

describe('a key file', () => {
  const clean = readFileSync(sample('keys.csv'), 'utf8');
  const keys = readKeyFile(sample('keys.csv'));
  const read = (text) => readKeyFile(join(folder({ keys: text }), 'keys'));
  const [ci, jose, batch] = keys.map(({ sha256 }) => sha256);

  test.each(
    Object.entries({
      'with a byte order mark and CRLF': `\ufeff${clean.replaceAll('\n', '\r\n')}`,
      'under a title, with empty rows and columns': `Keys,,\n\n${clean.replaceAll('\n', ',,\n,,,\n')}`,
      'with decomposed accents and a column of notes': clean.normalize('NFD').replaceAll('\n', ',note\n'),
      'as JSON': JSON.stringify(keys),
      'as JSON under "keys"': JSON.stringify({ keys }),
      'from a European spreadsheet': `sep=;
Name;SHA-256;Team;Models;RPM;Budget tokens;Budget USD;Period;Expires
ci;${ci.toUpperCase()};platform;m, other;60;2.500.000;;Month;31.12.2099
José; ${jose} ;research;;;;1.250,50;;
batch;${batch};;m;1.200;;20,00;day;15.06.2098 11:30+02:00`,
    }),
  )('reads the same %s', (_, text) => expect(read(text)).toEqual(keys));

  test.each([
    [clean.replace('2099-12-31', '01/02/2099'), /line 2: expires_at: .*day first or month first/],
    [clean.replace('1250.5', '"1,250"'), /line 3: budget_usd: "1,250" could be 1250 or 1.25/],
    [clean.replace('rpm', 'rmp'), /line 1: unknown column "rmp"/],
    [clean.replace('"m,other"', 'm,other'), /line 2: a value has no column/],
    [clean.replace('batch', 'ci'), /line 4: name: the same as in line 2/],
    [clean.replace('"m,other"', '"m,other'), /a quote is misplaced/],
    ['a,b\n1,2', /header row/],
  ])('is refused by line and cause (%#)', (text, message) => expect(() => read(text)).toThrow(message));

  test('any cell survives quoting, and any text is read or refused', async () => {
    const cell = fc
      .string({ minLength: 1, unit: fc.constantFrom(...'a,;"\t|\né') })
      .filter((text) => text === text.trim());
    await fc.assert(
      fc.property(cell, fc.constantFrom(',', ';', '\t'), (name, delimiter) => {
        const text = `name${delimiter}sha256\n"${name.replaceAll('"', '""')}"${delimiter}x`;
        expect(csvRows('f', text).map(({ fields }) => fields)).toEqual([{ name, sha256: 'x' }]);
        try {
          csvRows('f', `name${delimiter}sha256\n${name}`);
        } catch (error) {
          expect(error).toBeInstanceOf(CliError);
        }
      }),
      { seed: 1 },
    );
  });
});
