import { SecretName } from '../../protocol/catalog.ts';
import { spellPath } from '../../protocol/validate.ts';
import { OllamaBackends } from '../catalog/ollama.ts';
import type { DraftTable } from '../catalog/toml.ts';
import { freeName, providerNameFor } from '../names.ts';
import type { Deployment } from './deployment.ts';
import type { Secret } from './keys.ts';
import type { Server } from './server.ts';
import { timeoutFields } from './timeouts.ts';

function whyUnnamed(secret: Secret): string {
  if ('credential' in secret) return `is in the credential "${secret.credential}", which this file lacks`;
  return 'variable' in secret ? "is in a variable that cannot be a secret's name" : 'was not copied';
}

/** The providers behind a config's deployments, which share one where they reach the same server in the same way. */
export class Providers {
  readonly tables = new Map<string, DraftTable>();
  readonly backends = new OllamaBackends();
  /** What the user must do about keys. */
  readonly notes: string[] = [];
  readonly #names = new Map<string, string>();
  readonly #madeSecrets = new Set<string>();

  /** The `provider` and `model` of a deployment's target. */
  place({ params, model }: Deployment, server: Server): { provider: string; model: string } {
    const isRunner = server.type === 'runner';
    // A limit on parallel requests belongs to one deployment in LiteLLM, so each keeps a provider to itself.
    const identity = JSON.stringify(
      isRunner ? [server.url, server.timeouts] : [server, server.concurrency && params.path],
    );
    let provider = this.#names.get(identity);
    if (!provider) {
      provider = freeName(providerNameFor(server.url, isRunner ? 'ollama' : (server.engine ?? 'local')), this.tables);
      this.#names.set(identity, provider);
      const fields = isRunner ? { type: 'runner' } : this.#fieldsOf(provider, server, spellPath(params.path));
      this.tables.set(provider, { fields: { ...fields, ...timeoutFields(server.timeouts) } });
    }
    return { provider, model: isRunner ? this.backends.nameOf(server.backend) : model };
  }

  #fieldsOf(provider: string, server: Server & { type: 'openai' }, place: string): DraftTable['fields'] {
    const { type, url, engine, key, access, concurrency } = server;
    const nameOf = (secret: Secret, suffix: string, what: string): string => {
      if ('variable' in secret && SecretName.safeParse(secret.variable).success) return secret.variable;
      // gpu-a and gpu_a are two providers, and neither may be sent the other's key.
      const taken = { has: (name: string) => this.#madeSecrets.has(name.replaceAll('-', '_')) };
      const stem = provider.toUpperCase().replace(/\W/g, '_').slice(0, 36);
      const name = freeName(`PROVIDER_${stem}_${suffix}`, taken).replaceAll('-', '_');
      this.#madeSecrets.add(name);
      const how = 'isHeader' in secret ? ', without `Bearer `' : '';
      this.notes.push(`The ${what} of ${place} ${whyUnnamed(secret)}: set ${name} to it${how}.`);
      return name;
    };
    return {
      type,
      url,
      engine,
      api_key_secret: key && nameOf(key, 'KEY', 'key'),
      access: access && {
        client_id_secret: nameOf(access.id, 'ACCESS_ID', 'Access client id'),
        client_secret_secret: nameOf(access.secret, 'ACCESS_SECRET', 'Access client secret'),
      },
      max_concurrency: concurrency,
    };
  }
}
