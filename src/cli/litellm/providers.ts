import { SecretName } from '../../protocol/catalog.ts';
import { spellPath } from '../../protocol/validate.ts';
import type { DraftTable } from '../catalog/write.ts';
import { freeName, providerNameFor } from '../names.ts';
import type { Deployment } from './deployment.ts';

/** The providers behind a config's deployments, which share one where they reach the same server in the same way. */
export class Providers {
  readonly tables = new Map<string, DraftTable>();
  /** What the user must do about keys. */
  readonly notes: string[] = [];
  readonly #names = new Map<string, string>();

  nameOf({ server, params }: Deployment): string {
    // A limit on parallel requests belongs to one deployment in LiteLLM, so each keeps a provider to itself.
    const identity = JSON.stringify([server, server.concurrency && params.path]);
    const known = this.#names.get(identity);
    if (known) return known;
    const name = freeName(providerNameFor(server.url, server.engine ?? 'local'), this.tables);
    this.#names.set(identity, name);
    this.tables.set(name, {
      fields: {
        type: 'openai',
        url: server.url,
        engine: server.engine,
        api_key_secret: this.#secretName(name, { server, params }),
        max_concurrency: server.concurrency,
        first_byte_timeout_s: server.timeoutS,
      },
    });
    return name;
  }

  #secretName(
    provider: string,
    { server: { key }, params }: Pick<Deployment, 'server' | 'params'>,
  ): string | undefined {
    if (!key) return undefined;
    if ('variable' in key && SecretName.safeParse(key.variable).success) return key.variable;
    const name = `PROVIDER_${provider.toUpperCase().replace(/\W/g, '_')}_KEY`;
    const why =
      'variable' in key ? "names a variable that cannot be a secret's name" : 'holds a key, which was not copied';
    this.notes.push(`${spellPath([...params.path, 'api_key'])} ${why}: set ${name} to that key.`);
    return name;
  }
}
