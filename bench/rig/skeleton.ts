import { startScript, type Workerd } from './workerd.ts';

/** The main runtime calls that IOP makes for a request, with none of its logic and no ledger. */
export function startSkeleton(providerUrl: string): Promise<Workerd> {
  return startScript(`
    let open = 0;
    let verdict;

    function copy(headers) {
      const kept = {};
      headers.forEach((value, name) => {
        if (!['host', 'connection', 'content-length', 'transfer-encoding'].includes(name)) kept[name] = value;
      });
      return kept;
    }

    async function tap(branch) {
      const reader = branch.getReader({ mode: 'byob' });
      while (!(await reader.read(new Uint8Array(65536))).done) await scheduler.wait(500);
    }

    async function answer(request, ctx) {
      const body = (await request.bytes()).slice();
      verdict ??= scheduler.wait(Math.min(24, 2 * (open - 1))).then(() => (verdict = undefined));
      const admitted = verdict;
      const init = { method: 'POST', headers: copy(request.headers), body };
      const reply = await fetch(${JSON.stringify(providerUrl)}, init);
      const headers = copy(reply.headers);
      const whole = headers['content-type'].startsWith('text/event-stream') ? undefined : await reply.bytes();
      await admitted;
      if (whole) return new Response(whole, { headers });
      const [toCaller, toTap] = reply.body.tee();
      const { readable, writable } = new IdentityTransformStream();
      ctx.waitUntil(Promise.all([toCaller.pipeTo(writable), tap(toTap)]));
      return new Response(readable, { headers });
    }

    export default {
      fetch(request, env, ctx) {
        open++;
        const response = answer(request, ctx).finally(() => open--);
        ctx.waitUntil(response);
        return response;
      },
    };`);
}
