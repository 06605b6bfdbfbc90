// Stands in for the three wrangler commands that IOP uses. The account is the JSON file that ACCOUNT_FILE names.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';

const text = { type: 'string' };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { config: text, format: text, 'secrets-file': text },
});
const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));
const account = readJson(process.env.ACCOUNT_FILE);
const config = readJson(values.config);
const worker = account.workers[config.name];

function fail(message) {
  console.error(`\u001b[31m✘ [ERROR]\u001b[0m ${message}`);
  process.exit(1);
}

if (account.signedOut) fail("In a non-interactive environment, it's necessary to set a CLOUDFLARE_API_TOKEN.");

if (positionals[0] === 'deploy') {
  const secrets = { ...worker?.secrets, ...(values['secrets-file'] && readJson(values['secrets-file'])) };
  account.workers[config.name] = { config, secrets, deploys: (worker?.deploys ?? 0) + 1, argv: process.argv };
  const entry = { type: 'deploy', version: 1, targets: [account.url, `Producer for ${config.name}-runs`] };
  appendFileSync(process.env.WRANGLER_OUTPUT_FILE_PATH, `{"type":"wrangler-session"}\n${JSON.stringify(entry)}\n`);
  console.log(`Uploaded ${config.name}`);
} else if (!worker) {
  fail(`Worker "${config.name}" not found.`);
} else if (positionals[1] === 'list') {
  const list = Object.keys(worker.secrets).map((name) => ({ name, type: 'secret_text' }));
  console.log(JSON.stringify(list, null, 2));
} else {
  worker.secrets[positionals[2]] = readFileSync(0, 'utf8');
}

writeFileSync(process.env.ACCOUNT_FILE, JSON.stringify(account));
if (positionals[0] === 'deploy' && account.failsAfterUpload) fail('The queue consumer could not be attached.');
