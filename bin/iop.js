#!/usr/bin/env node
// Nothing here may need a recent Node: an old one must get as far as the message.
const [major, minor] = process.versions.node.split('.').map(Number);

if (major < 22 || (major === 22 && minor < 19)) {
  console.error(`iop needs Node 22.19 or later, and this is ${process.version}. Get it from https://nodejs.org.`);
  process.exitCode = 1;
} else {
  import('../dist/cli/main.js');
}
