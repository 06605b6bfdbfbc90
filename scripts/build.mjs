// Builds dist/: the console's files, the CLI, and the Worker bundle exactly as wrangler would deploy it.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import manifest from '../package.json' with { type: 'json' };

const STAMP = 'dist/.built';
const CONSOLE_FILES = 'console.json';
const CLI_ENTRY = join('cli', 'main.js');
// Their licences ask to go wherever they do.
const CONSOLE_PACKAGES = [
  '@fontsource-variable/inter',
  '@fontsource-variable/jetbrains-mono',
  'eventsource-parser',
  'preact',
  'uplot',
  'zod',
];

/** The Worker's bundle takes these in, through the alias in wrangler.toml. */
async function consoleFiles() {
  const { outputFiles } = await build({
    entryPoints: ['main.tsx', 'index.html', 'icon.svg', 'styles/console.css'].map((file) => `src/console/${file}`),
    outdir: 'console',
    write: false,
    entryNames: '[name]',
    assetNames: '[name]',
    loader: { '.html': 'copy', '.svg': 'copy', '.woff2': 'file' },
    bundle: true,
    minify: true,
    format: 'esm',
    target: ['chrome123', 'firefox120', 'safari17.5'],
  });
  const licences = CONSOLE_PACKAGES.map((name) => `${name}\n\n${fs.readFileSync(`node_modules/${name}/LICENSE`)}`);
  const files = [...outputFiles, { path: 'licences.txt', contents: licences.join('\n\n') }].map(
    ({ path, contents }) => [
      basename(path),
      { base64: Buffer.from(contents).toString('base64'), etag: `"${hash('sha256', contents, 'base64url')}"` },
    ],
  );
  return JSON.stringify(Object.fromEntries(files));
}

async function buildInto(stage) {
  fs.writeFileSync(join(stage, CONSOLE_FILES), await consoleFiles());

  await build({
    entryPoints: ['src/cli/main.ts', 'src/runner/adapters/clean-up-runs.ts'],
    entryNames: '[name]',
    outdir: join(stage, 'cli'),
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    // Whatever else the CLI imports is bundled, since an installed package has no devDependencies.
    external: Object.keys(manifest.dependencies),
  });

  const flags = [
    '--dry-run',
    '--outdir',
    join(stage, 'worker'),
    '--alias',
    `iop-console-files:./${stage}/${CONSOLE_FILES}`,
  ];
  execFileSync(process.execPath, ['node_modules/wrangler/bin/wrangler.js', 'deploy', ...flags], {
    env: { ...process.env, WRANGLER_SEND_METRICS: 'false', WRANGLER_HIDE_BANNER: 'true' },
    stdio: ['ignore', 'ignore', 'inherit'],
  });
}

function filesUnder(folder) {
  const entries = fs.readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return entries.map((entry) => relative(folder, join(entry.parentPath, entry.name)));
}

/**
 * Gateways and commands may be running from dist/, so each file is swapped in whole, the CLI's entry after the chunks
 * that it names, and the files of the build before stay for one more build.
 */
function publish(stage, startedAt) {
  const built = filesUnder(stage).sort((a, b) => (a === CLI_ENTRY) - (b === CLI_ENTRY));
  const previous = fs.existsSync(STAMP) ? fs.readFileSync(STAMP, 'utf8').split('\n') : [];
  fs.mkdirSync('dist', { recursive: true });
  for (const file of built) {
    fs.mkdirSync(dirname(join('dist', file)), { recursive: true });
    fs.renameSync(join(stage, file), join('dist', file));
  }
  const kept = new Set([...built, ...previous]);
  for (const file of filesUnder('dist')) if (!kept.has(file)) fs.rmSync(join('dist', file));
  fs.writeFileSync(STAMP, built.join('\n'));
  // A source saved while this ran then counts as newer than the build.
  fs.utimesSync(STAMP, startedAt, startedAt);
}

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const startedAt = new Date();
const stage = fs.mkdtempSync('.build-');
try {
  await buildInto(stage);
  publish(stage, startedAt);
} catch (error) {
  console.error(`The build failed: ${error.message.split('\n')[0]}`);
  process.exitCode = 1;
} finally {
  fs.rmSync(stage, { recursive: true, force: true });
}
