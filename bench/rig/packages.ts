import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Installs what only a benchmark needs into a folder of its own, apart from the project's dependencies. */
export function installPackages(dir: string, dependencies: Record<string, string>): void {
  console.error(`  installing ${Object.keys(dependencies).join(', ')} into .cache`);
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'package.json'), JSON.stringify({ private: true, dependencies }));
  execFileSync('npm', ['install', '--ignore-scripts', '--loglevel=error'], { cwd: dir, stdio: ['ignore', 2, 2] });
}
