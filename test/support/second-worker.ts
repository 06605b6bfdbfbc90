/** For `customize`: a Worker with an isolate of its own that shares only the objects, as all do in production. */
export function addSecondWorker(workers) {
  const { queueConsumers: _consumers, durableObjects, ...first } = workers[0];
  const shared = Object.entries(durableObjects).map(([name, object]) => [name, { ...object, scriptName: first.name }]);
  const unsafeDirectSockets = [{ host: '127.0.0.1', port: 0 }];
  workers.push({ ...first, name: 'other', durableObjects: Object.fromEntries(shared), unsafeDirectSockets });
}

export const secondWorkerUrl = async ({ runtime }) => (await runtime.miniflare.unsafeGetDirectURL('other')).origin;
