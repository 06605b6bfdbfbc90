import { concatBytes, forgetStack } from '../bytes.ts';
import type { BodyHold } from '../capacity/memory.ts';
import { GatewayError, tooLarge } from '../errors.ts';

const SMALL_BODY_BYTES = 64 * 1024;
const DISCARD_MS = 500;

export async function readBody(request: Request, maxBytes: number, hold?: BodyHold): Promise<Uint8Array> {
  const declared = request.headers.get('content-length');
  if (declared !== null) {
    const length = Number(declared);
    if (length > maxBytes) throw tooLarge(maxBytes);
    hold?.add(length);
    if (length <= SMALL_BODY_BYTES) return request.bytes().catch(uploadBroke);
    // bytes() would gather the pieces and then join them, which takes the memory several times over.
    const reader = (request.body as ReadableStream).getReader({ mode: 'byob' });
    const { value } = await reader.readAtLeast(length, new Uint8Array(length)).catch(uploadBroke);
    return value?.length === length ? value : uploadBroke(undefined);
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      if (size > maxBytes) throw tooLarge(maxBytes);
      hold?.add(chunk.length);
      chunks.push(chunk);
    }
  } catch (error) {
    throw error instanceof GatewayError ? error : uploadBroke(error);
  }
  return concatBytes(chunks);
}

function uploadBroke(cause: unknown): never {
  forgetStack(cause);
  throw new GatewayError('cancelled', 'The caller left before the whole body had arrived.', { cause });
}

/** Briefly reads on before a refusal: most clients cannot see a reply until their upload is over. */
export async function discardBody(request: Request): Promise<void> {
  if (!request.body || request.body.locked) return;
  await Promise.race([request.body.pipeTo(new WritableStream()).catch(() => {}), scheduler.wait(DISCARD_MS)]);
}
