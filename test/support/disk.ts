import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';

/** A running gateway may delete a file between the listing and the read. */
function bytesOf(file) {
  try {
    return readFileSync(file);
  } catch (error) {
    if (error.code === 'ENOENT') return Buffer.alloc(0);
    throw error;
  }
}

/** The files under a folder whose bytes hold this text. */
export function filesHolding(dir, text) {
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((file) => bytesOf(file).includes(text))
    .map((file) => relative(dir, file));
}
