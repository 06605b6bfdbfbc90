/** What to tell the user about a failure. */
export function explain(error: unknown): string {
  // fetch rejects with a TypeError whose wording differs by browser and says nothing more.
  if (error instanceof TypeError)
    return 'The gateway cannot be reached. Check that it is running, and your connection.';
  return error instanceof Error ? error.message : String(error);
}

/** A pasted token or key, checked here because fetch reports one that no header can hold as a network failure. */
export function pastedSecret(text: string): string {
  const secret = text.trim();
  if (!/^[ -~]+$/.test(secret)) throw new Error('That is empty, or holds characters that no token has. Copy it again.');
  return secret;
}
