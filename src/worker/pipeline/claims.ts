// A caller may choose the id under which a provider stores something. The first key to name an id owns it.
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { sicknessOf } from '../capacity/outages.ts';
import type { Target } from '../catalog/route.ts';
import { GatewayError, overloaded } from '../errors.ts';
import { findStored, rememberStored } from '../ledger/client.ts';
import { knownDrains, knownHealth } from '../ledger/notices.ts';
import type { StoredTarget } from '../ledger/types.ts';
import { probeTimeoutMs } from '../providers/probe.ts';
import { fetchStoredResponse } from '../providers/stored-response.ts';
import type { Exchange } from './exchange.ts';

/** vLLM and SGLang give back only a response whose id is of this form. */
const RETRIEVABLE_ID = /^resp_[\w-]*$/;
/** For a claim that leads no later call to a provider. */
const NOWHERE: StoredTarget = { model: '', provider: '', servedModel: '' };

function taken(id: string, param: string): GatewayError {
  const message = `${param}: ${JSON.stringify(id.slice(0, 64))} is in use, and not by this key. Choose another.`;
  return new GatewayError('conflict', message, { param });
}

/** The ledger ignores a claim to an id that has an owner, so of two keys that race only one finds it afterwards. */
async function claim(exchange: Exchange, id: string, where: StoredTarget): Promise<boolean> {
  await rememberStored(exchange, exchange.caller, [id], where);
  return (await ownedAt(exchange, id)) !== undefined;
}

async function ownedAt(exchange: Exchange, id: string): Promise<StoredTarget | undefined> {
  return (await findStored(exchange, exchange.caller, [id]))[0] ?? undefined;
}

/** Undefined if the provider could not say. */
async function hasResponse(
  { env }: Exchange,
  target: Target<OpenAiProvider>,
  id: string,
): Promise<boolean | undefined> {
  const { providerName, provider } = target;
  const reply = await fetchStoredResponse(env, providerName, provider, id, probeTimeoutMs(provider));
  if (!reply || reply.status === 429 || (reply.status >= 500 && reply.status !== 501)) return undefined;
  // Some servers answer 200 on any path.
  return reply.status < 300 && reply.body.includes(`"${id}"`);
}

/** Those that are open and well come first, since a request that is tied to one target cannot fail over. */
function bestFirst(targets: readonly Target[]): Target[] {
  const rank = ({ providerName: provider, servedModel: model }: Target): number =>
    knownDrains().drained.includes(provider)
      ? Number.MAX_SAFE_INTEGER
      : sicknessOf(knownHealth(), { provider, model, path: 'responses' });
  return targets.toSorted((a, b) => rank(a) - rank(b));
}

/**
 * vLLM and SGLang store a response under its `request_id`, over whatever is there. Makes the id this key's on one of
 * `targets`, which it gives, or throws.
 */
export async function claimResponseId(exchange: Exchange, id: string, targets: readonly Target[]): Promise<Target> {
  const owned = await ownedAt(exchange, id);
  const home = targets.find(({ providerName }) => providerName === owned?.provider);
  if (home) return home;
  for (const target of bestFirst(targets)) {
    if (target.provider.type !== 'openai') return target;
    // The provider may have responses that the ledger never knew or has forgotten, which a claim would lay open.
    const isThere = RETRIEVABLE_ID.test(id) && (await hasResponse(exchange, target as Target<OpenAiProvider>, id));
    if (isThere === undefined) continue;
    const where = { model: target.modelName, provider: target.providerName, servedModel: target.servedModel };
    if (isThere || !(await claim(exchange, id, where))) throw taken(id, 'request_id');
    return target;
  }
  throw overloaded('No provider could be asked whether this request_id is free. Try again in a moment.');
}

/** A response reads the whole of its `conversation`, and is added to it. Throws unless that is this key's. */
export async function claimConversation(exchange: Exchange, id: string): Promise<void> {
  // Apart from the ids of responses, so that this claim can never be one to a response.
  const name = `conversation ${id}`;
  if (!(await ownedAt(exchange, name)) && !(await claim(exchange, name, NOWHERE))) throw taken(id, 'conversation');
}
