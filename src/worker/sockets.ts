/** A socket that has closed raises its own event, which is where that is dealt with. */
export function sendIfOpen(socket: WebSocket, message: string | ArrayBuffer | Uint8Array): void {
  if (socket.readyState === WebSocket.OPEN) socket.send(message);
}

export function closeSocket(socket: WebSocket, code = 1000, reason = ''): void {
  if (socket.readyState !== WebSocket.CLOSED) socket.close(code, reason);
}

/** Starts a socket that keeps its request or object awake. `onClose` may be called twice. */
export function listenOn(
  socket: WebSocket,
  onMessage: (message: string | ArrayBuffer) => void,
  onClose: () => void,
): void {
  socket.binaryType = 'arraybuffer';
  socket.addEventListener('message', ({ data }) => onMessage(data));
  socket.addEventListener('close', onClose);
  socket.addEventListener('error', onClose);
  socket.accept();
}

/** Asks an object for a socket. The greeting travels with the request, which saves a trip. */
export function requestSocket(object: Pick<Fetcher, 'fetch'>, greeting: object): Promise<Response> {
  // In a header, which may be far longer than a URL.
  const headers = { upgrade: 'websocket', greeting: encodeURIComponent(JSON.stringify(greeting)) };
  return object.fetch('https://object/', { headers });
}

export function greetingOf<Greeting>({ headers }: Request): Greeting {
  return JSON.parse(decodeURIComponent(headers.get('greeting') ?? ''));
}
