/** `wanted`, or the first of `wanted-2`, `wanted-3` and so on that is free. */
export function freeName(wanted: string, taken: { has(name: string): boolean }): string {
  let name = wanted;
  for (let count = 2; taken.has(name); count++) name = `${wanted}-${count}`;
  return name;
}

/** A provider's name from its host, like gpu-a for gpu-a.example.com; `fallback` where the host says nothing. */
export function providerNameFor(url: string, fallback: string): string {
  const label = new URL(url).hostname.replace(/^(api|www)\./, '').split('.')[0] ?? '';
  return /^[a-z][\w-]{0,47}$/.test(label) && label !== 'localhost' ? label : fallback;
}
