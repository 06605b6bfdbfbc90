/** Cloudflare lets a request wait on six calls at once and queues the rest, where their timeouts would run out. */
const MAX_CALLS_AT_ONCE = 6;

/** Like Promise.all over a map, for work that makes one call at a time. */
export async function inTurns<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const waiting = items.entries();
  const takeTurns = async (): Promise<void> => {
    for (const [index, item] of waiting) results[index] = await work(item);
  };
  await Promise.all(Array.from({ length: MAX_CALLS_AT_ONCE }, takeTurns));
  return results;
}
