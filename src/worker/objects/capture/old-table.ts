// The first release kept captured bodies in the ledger's own `captures` table.
import { MIB } from '../../bytes.ts';
import type { CaptureLine } from './line.ts';
import { MAX_CAPTURED_BYTES } from './parts.ts';

/** More than the table ever held at once, and than the write-ahead log grows to. */
const OVERWRITE_BYTES = MAX_CAPTURED_BYTES + 16 * MIB;
/** Fills a page with four rows, so that the pages at the top of the table are written over too. */
const SMALL_ROW_BYTES = 900;
const SMALL_ROWS = 64;

export type OldCapture = CaptureLine & { createdMs: number };

/** The oldest exchange that is still in the table. Rows without an id are the zeros of `overwriteFreePages`. */
export function oldestOldCapture(sql: SqlStorage): OldCapture | undefined {
  const query = 'SELECT id, line, bytes, created_ms AS createdMs FROM captures WHERE id NOT NULL ORDER BY seq LIMIT 1';
  return sql.exec<{ id: string; line: string; bytes: number; createdMs: number }>(query).toArray()[0];
}

/** A value of the same length is written in place, so this also reaches the pages that stay in use. */
export async function eraseOldCapture(storage: DurableObjectStorage, id: string): Promise<void> {
  storage.sql.exec('UPDATE captures SET line = zeroblob(length(CAST(line AS BLOB))) WHERE id = ?', id);
  // SQLite does not write a page that is freed in the transaction that changed it.
  await storage.sync();
  storage.sql.exec('DELETE FROM captures WHERE id = ?', id);
}

/**
 * What was purged or expired earlier lies in free pages. An object may neither VACUUM nor set secure_delete, but SQLite
 * uses free pages before it grows the file, so rows of zeros take their place.
 */
export async function overwriteFreePages(storage: DurableObjectStorage): Promise<void> {
  const addZeros = (bytes: number): unknown =>
    storage.sql.exec('INSERT INTO captures (line) VALUES (zeroblob(?))', bytes);
  storage.sql.exec('DELETE FROM captures');
  for (let rows = 0; rows < SMALL_ROWS; rows++) addZeros(SMALL_ROW_BYTES);
  for (let written = 0; written < OVERWRITE_BYTES; written += MIB) {
    addZeros(MIB);
    await storage.sync();
  }
  storage.sql.exec('DELETE FROM captures');
}
