/** One word for a POSIX shell, for lines that the user will paste into one. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A first Chat call to the gateway at `url`. The shell expands `key`, so it may be a variable. */
export function curlLine(url: string, model: string, key: string): string {
  const body = JSON.stringify({ model, messages: [{ role: 'user', content: 'Hello' }] });
  const headers = `-H "Authorization: Bearer ${key}" -H "Content-Type: application/json"`;
  return `curl ${shellWord(`${url}/v1/chat/completions`)} ${headers} -d ${shellWord(body)}`;
}
