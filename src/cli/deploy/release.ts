import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalog } from '../../protocol/catalog.ts';
import { type Publication, publish } from '../catalog/publish.ts';
import { CliError, reasonOf } from '../errors.ts';
import { type Gateway, gatewayAt, refusalOf, tokenFromEnvironment } from '../gateway.ts';
import { withProgress } from '../progress.ts';
import { newAdminToken } from '../tokens.ts';
import { missingSecrets } from './plan.ts';
import type { DeployRecord, DeploySettings } from './record.ts';
import type { Wrangler } from './wrangler.ts';

const RETRY_INTERVAL_MS = 1000;

export interface Release {
  record: DeployRecord;
  wrangler: Wrangler;
  settings: DeploySettings;
  catalog: Catalog;
  newAdminToken: boolean;
  waitS: number;
}

function adminTokenFor({ record, newAdminToken: replace }: Release, existing: string[] | undefined): string {
  if (replace) return newAdminToken();
  if (!existing) {
    // Saved before the upload, so that a first deploy which fails halfway cannot lock its owner out.
    const token = record.adminToken() ?? newAdminToken();
    record.saveAccess(token);
    return token;
  }
  if (!existing.includes('IOP_ADMIN_TOKEN')) {
    throw new CliError(
      `This account has a Worker named ${record.name} with no IOP admin token, and a deploy would replace it.`,
      'Pick another name with --name, or replace it with --new-admin-token.',
    );
  }
  const token = record.adminToken() ?? tokenFromEnvironment('IOP_ADMIN_TOKEN');
  if (token) return token;
  throw new CliError(
    `The Worker ${record.name} exists, and its admin token is not known here.`,
    'Set IOP_ADMIN_TOKEN to it, or replace it with --new-admin-token.',
  );
}

/** A new address, version or secret takes a little while to reach every location, and fails in many ways meanwhile. */
async function publishOnceLive(gateway: Gateway, { record, catalog, waitS }: Release): Promise<Publication> {
  for (const deadline = Date.now() + waitS * 1000; ; await sleep(RETRY_INTERVAL_MS)) {
    try {
      return await publish(gateway, catalog);
    } catch (error) {
      const status = refusalOf(error)?.status;
      if (Date.now() < deadline && status !== 409) continue;
      const next =
        status === 401
          ? `Put the Worker's admin token in ${record.envFile}, or replace it with \`iop deploy --new-admin-token\`.`
          : 'Run `iop deploy` again.';
      throw new CliError(`The Worker was deployed, but not its catalog. ${reasonOf(error)}`, next);
    }
  }
}

/** Uploads the Worker with the secrets that it lacks, then publishes the catalog. Each step may be repeated. */
export async function release(plan: Release): Promise<{ gateway: Gateway; publication: Publication }> {
  const { record, wrangler, settings, catalog } = plan;
  const existing = await withProgress(`Looking for the Worker ${record.name}`, () => wrangler.secretNames());
  const secrets = await missingSecrets(catalog, existing ?? []);
  const token = adminTokenFor(plan, existing);
  const tokenIsNew = plan.newAdminToken || !existing;
  const address = await wrangler.deploy(tokenIsNew ? { ...secrets, IOP_ADMIN_TOKEN: token } : secrets);
  const url = settings.domain ? `https://${settings.domain}` : address;
  record.saveSettings(settings);
  if (tokenIsNew) record.saveAccess(token, url);
  if (!url) throw new CliError('The Worker was deployed, but has no address.', 'Give it one with --domain.');
  const gateway = gatewayAt(url, token);
  const publication = await withProgress(`Waiting for ${url}`, () => publishOnceLive(gateway, plan));
  record.saveAccess(token, url);
  return { gateway, publication };
}
