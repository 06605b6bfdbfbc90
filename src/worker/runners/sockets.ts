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
