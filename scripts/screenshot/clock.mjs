// Wraps the Worker in a clock that can be put forward, so that a day of traffic takes a minute to send.
import worker from './index.js';

export * from './index.js';

let aheadMs = 0;
const RealDate = Date;
globalThis.Date = class extends RealDate {
  constructor(...parts) {
    super(...(parts.length ? parts : [Date.now()]));
  }

  static now() {
    return RealDate.now() + aheadMs;
  }
};

export default {
  ...worker,
  async fetch(request, env, ctx) {
    if (!request.url.endsWith('/clock')) return worker.fetch(request, env, ctx);
    aheadMs = (await request.json()) - RealDate.now();
    return new Response();
  },
};
