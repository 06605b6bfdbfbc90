import { DurableObject } from 'cloudflare:workers';
import type { CatalogVersion } from '../../protocol/admin/catalog.ts';
import type { PublishedCatalog } from '../../protocol/catalog.ts';
import { CATALOG_KV_KEY } from '../catalog/stub.ts';
import type { Env } from '../env.ts';

const KEPT_VERSIONS = 200;
/** KV takes one write a second to a key. */
const KV_RETRY_MS = 1500;

const UNPUBLISHED: PublishedCatalog = {
  format: 1,
  version: 0,
  published_at: null,
  catalog: { cors_origins: [], preview: true, retention_days: 30, providers: {}, models: {} },
};

/** The one writer of the catalog in KV, which has no compare-and-set of its own. Catalogs cross its edge as JSON. */
export class CatalogStore extends DurableObject<Env> {
  readonly #sql = this.ctx.storage.sql;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    this.#sql.exec(`CREATE TABLE IF NOT EXISTS versions (
      version INTEGER PRIMARY KEY, published_at TEXT NOT NULL, note TEXT NOT NULL, published TEXT NOT NULL)`);
  }

  current(): string {
    const [row] = this.#sql.exec<{ published: string }>('SELECT published FROM versions ORDER BY version DESC LIMIT 1');
    return row?.published ?? JSON.stringify(UNPUBLISHED);
  }

  version(version: number): string | undefined {
    const [row] = this.#sql.exec<{ published: string }>('SELECT published FROM versions WHERE version = ?', version);
    return row?.published;
  }

  history(): CatalogVersion[] {
    return this.#sql
      .exec<CatalogVersion>('SELECT version, published_at, note FROM versions ORDER BY version DESC')
      .toArray();
  }

  /** Gives the current catalog afterwards, and whether `baseVersion` was stale, in which case nothing changed. */
  async publish(baseVersion: number, catalog: string, note: string): Promise<{ stale: boolean; current: string }> {
    const current = this.current();
    const base: PublishedCatalog = JSON.parse(current);
    if (base.version !== baseVersion) return { stale: true, current };
    if (base.version > 0 && JSON.stringify(base.catalog) === catalog) return { stale: false, current };

    const [version, published_at] = [base.version + 1, new Date().toISOString()];
    const published = JSON.stringify({ ...UNPUBLISHED, version, published_at, catalog: JSON.parse(catalog) });
    this.#sql.exec('INSERT INTO versions VALUES (?, ?, ?, ?)', version, published_at, note, published);
    this.#sql.exec('DELETE FROM versions WHERE version <= ?', version - KEPT_VERSIONS);
    // The alarm writes the newest version again, which repairs a write that was refused or overtaken.
    await this.ctx.storage.setAlarm(Date.now() + KV_RETRY_MS);
    await this.env.CATALOG.put(CATALOG_KV_KEY, published).catch(() => {});
    return { stale: false, current: published };
  }

  override async alarm(): Promise<void> {
    await this.env.CATALOG.put(CATALOG_KV_KEY, this.current());
  }
}
