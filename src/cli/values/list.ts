/** Reads `a,b`, and adds it to what an earlier use of the same option gave. */
export function parseList(text: string, earlier: string[] = []): string[] {
  const items = text.split(',').map((item) => item.trim());
  return [...new Set([...earlier, ...items])].filter(Boolean);
}
