import { encodeText } from '../bytes.ts';

export const JSON_LINES = 'application/x-ndjson';

/** Reads a page only when the last has been taken, so memory stays flat. A failure breaks the connection. */
export function streamed(pages: AsyncGenerator<string>, headers: Record<string, string>): Response {
  const pull = async (controller: ReadableStreamDefaultController): Promise<void> => {
    const { done, value } = await pages.next();
    if (done) controller.close();
    else controller.enqueue(encodeText(value));
  };
  return new Response(new ReadableStream({ pull }), { headers });
}
