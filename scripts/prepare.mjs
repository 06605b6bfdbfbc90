// What npm runs before it packs this folder, which includes an install from a git URL.
import { existsSync } from 'node:fs';

if (process.env.npm_config_global === 'true' && !existsSync('node_modules/esbuild')) {
  // npm passes --global on to its own preparation of the clone, which then gets none of the build's packages.
  console.error('npm cannot build a package during a global install. Do it in two steps:');
  console.error('  npm pack <the same URL or folder>\n  npm install --global ./iop-gateway-*.tgz');
  process.exitCode = 1;
} else {
  await import('./build.mjs');
}
