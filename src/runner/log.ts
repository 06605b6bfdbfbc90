/** Takes one line at a time. No line holds a prompt, a reply or a credential. */
export type Log = (line: string) => void;

/** A word for a failure that holds no address and no content, like ECONNREFUSED. */
export function codeOf(error: unknown): string {
  const { code, name, cause } = error as NodeJS.ErrnoException;
  if (cause instanceof Error) return codeOf(cause);
  return (typeof code === 'string' ? code : name).replace(/\W/g, '_').slice(0, 64);
}

export function msSince(startMs: number): string {
  return `${Math.round(performance.now() - startMs)} ms`;
}
