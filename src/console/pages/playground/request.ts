export interface Message {
  role: 'system' | 'user' | 'assistant';
  content: string;
}

export interface Settings {
  model: string;
  system: string;
  think: 'default' | 'on' | 'off';
  /** A JSON object as the user typed it, or nothing. */
  fields: string;
}

function parseFields(text: string): object {
  let fields: unknown;
  try {
    fields = JSON.parse(text);
  } catch (error) {
    throw new Error(`The extra fields are not valid JSON. ${(error as Error).message}`);
  }
  if (typeof fields === 'object' && fields !== null && !Array.isArray(fields)) return fields;
  throw new Error('The extra fields must be one JSON object, like {"temperature": 0.2}.');
}

/**
 * The body of a Chat Completions call. The user's fields replace the playground's own, and go in as typed:
 * parsing and printing them again would turn 1.0 into 1, and round a 20-digit seed.
 */
export function requestBody({ model, system, think, fields }: Settings, conversation: Message[]): string {
  const typed = fields.trim() || '{}';
  const replaced = Object.keys(parseFields(typed));
  const own = {
    model,
    messages: system.trim() ? [{ role: 'system', content: system }, ...conversation] : conversation,
    stream: true,
    ...(think !== 'default' && { think: think === 'on' }),
  };
  const members = Object.entries(own)
    .filter(([name]) => !replaced.includes(name))
    .map(([name, value]) => `"${name}": ${JSON.stringify(value)}`);
  if (replaced.length) members.push(typed.slice(1, -1).trim());
  return `{\n  ${members.join(',\n  ')}\n}`;
}
