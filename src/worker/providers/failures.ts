// Tells a failure on the way to a provider from the provider's own errors, which must reach the caller untouched.
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { readStart } from '../bytes.ts';
import { GatewayError } from '../errors.ts';

const PEEK_BYTES = 16 * 1024;

/** Workers VPC names its failures in the exception's message. These say that the tunnel itself is up. */
const VPC_FAR_END = /connection_(refused|terminated|timeout)|dns_error|tls_|http_response_incomplete/;

export function connectionFailure(name: string, provider: OpenAiProvider, cause: unknown): GatewayError {
  if (!provider.vpc) {
    return new GatewayError('provider_unreachable', `The connection to the provider "${name}" failed.`, { cause });
  }
  const reason = /\b[a-z]+(?:_[a-z]+)+\b/.exec(`${cause}`)?.[0] ?? 'no reason given';
  if (reason === 'connection_read_timeout') {
    return new GatewayError('provider_timeout', `Workers VPC gave up waiting for the provider "${name}".`, { cause });
  }
  return VPC_FAR_END.test(reason)
    ? new GatewayError(
        'provider_unreachable',
        `The tunnel is up, but cannot reach the provider "${name}" (${reason}).`,
        { cause },
      )
    : new GatewayError('tunnel_unreachable', `Workers VPC cannot reach the tunnel to "${name}" (${reason}).`, {
        cause,
      });
}

export function mayBeCloudflares(status: number): boolean {
  return status === 302 || status === 401 || status === 403 || status === 502 || (status >= 520 && status <= 530);
}

export function viaCloudflare(headers: Headers): boolean {
  return headers.has('cf-ray') || headers.get('server') === 'cloudflare';
}

function accessDenied(name: string): GatewayError {
  const message = `Cloudflare Access refused IOP's request to the provider "${name}". Check its service token and policy.`;
  return new GatewayError('tunnel_access_denied', message);
}

/** Every reply through a tunnel has Cloudflare's headers, a provider's too, so it is the body that tells them apart. */
export async function cloudflareFailure(name: string, response: Response): Promise<GatewayError | undefined> {
  const { status, headers } = response;
  if (status === 302) {
    const toLogin = /\.cloudflareaccess\.com\/|\/cdn-cgi\/access\//.test(headers.get('location') ?? '');
    return toLogin ? accessDenied(name) : undefined;
  }
  if (status < 520 && !viaCloudflare(headers) && !headers.has('cf-access-aud')) return undefined;

  const body = await readStart(response.clone(), PEEK_BYTES).catch(() => '');
  const isJson = /^\s*\{/.test(body);
  const signed = isJson ? /"(cloudflare_error|ray_id)"/.test(body) : /cloudflare|^error code: \d+/i.test(body);
  if (status < 500) return signed || (!isJson && headers.has('cf-access-aud')) ? accessDenied(name) : undefined;
  if (status === 502) {
    if (!signed && body !== '') return undefined;
    return new GatewayError(
      'provider_unreachable',
      `The tunnel is up, but cloudflared cannot reach the provider "${name}".`,
    );
  }
  if (isJson && !signed) return undefined;
  return status === 524
    ? new GatewayError(
        'provider_timeout',
        `Cloudflare gave up after 125 s of silence from the provider "${name}" (524). Stream the request to avoid that.`,
      )
    : new GatewayError(
        'tunnel_unreachable',
        `Cloudflare cannot reach the tunnel to the provider "${name}" (${status}).`,
      );
}
