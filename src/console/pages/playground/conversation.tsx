import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import { explain } from '../../lib/problem.ts';
import { chat, type Reply } from './caller.ts';
import { type Message, requestBody, type Settings } from './request.ts';

const STORAGE_KEY = 'iop.playground-key';

export interface Turn extends Reply {
  model: string;
  prompt: string;
  body: string;
  state: 'streaming' | 'done' | 'stopped' | 'failed';
  problem?: string;
}

interface Conversation {
  /** The caller key. The admin token is not one. */
  key: string | null;
  setKey(key: string | null): void;
  settings: Settings;
  configure(changes: Partial<Settings>): void;
  turns: Turn[];
  /** Throws, with nothing sent, if the extra fields are not a JSON object. */
  send(key: string, model: string, prompt: string): void;
  stop(): void;
  clear(): void;
}

const ConversationContext = createContext<Conversation | null>(null);
export const useConversation = (): Conversation => useContext(ConversationContext) as Conversation;

/** A turn with no answer is left out: many chat templates refuse two user messages in a row. */
const history = (turns: Turn[]): Message[] =>
  turns
    .filter(({ content }) => content)
    .flatMap(({ prompt, content }) => [
      { role: 'user', content: prompt },
      { role: 'assistant', content },
    ]);

/** Sits above the pages, so that a conversation outlasts a visit to its records, and ends at sign-out. */
export function ConversationProvider({ children }: { children: ComponentChildren }): VNode {
  const [key, setKey] = useState(() => sessionStorage.getItem(STORAGE_KEY));
  const [settings, setSettings] = useState<Settings>({ model: '', system: '', think: 'default', fields: '' });
  const [turns, setTurns] = useState<Turn[]>([]);
  const running = useRef<AbortController>(null);
  const stop = (): void => running.current?.abort();
  useEffect(() => stop, []);

  async function answer(turn: Turn, callerKey: string): Promise<void> {
    const controller = new AbortController();
    let frame = 0;
    // Once a frame, however fast the tokens come: a layout for each would leave no time to press Stop.
    const redraw = (): void => {
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => setTurns((all) => [...all]));
    };
    running.current = controller;
    try {
      await chat({ key: callerKey, body: turn.body, signal: controller.signal }, turn, redraw);
      turn.state = 'done';
    } catch (error) {
      turn.state = controller.signal.aborted ? 'stopped' : 'failed';
      if (turn.state === 'failed') turn.problem = explain(error);
    }
    // After a bad chunk the provider would otherwise go on generating for nobody.
    controller.abort();
    redraw();
  }

  const conversation: Conversation = {
    key,
    settings,
    turns,
    stop,
    setKey(next) {
      if (next) sessionStorage.setItem(STORAGE_KEY, next);
      else sessionStorage.removeItem(STORAGE_KEY);
      setKey(next);
    },
    configure: (changes) => setSettings((last) => ({ ...last, ...changes })),
    send(callerKey, model, prompt) {
      const body = requestBody({ ...settings, model }, [...history(turns), { role: 'user', content: prompt }]);
      const turn: Turn = { model, prompt, body, state: 'streaming', reasoning: '', content: '', toolCalls: [] };
      setTurns([...turns, turn]);
      void answer(turn, callerKey);
    },
    clear() {
      stop();
      setTurns([]);
    },
  };
  return <ConversationContext.Provider value={conversation}>{children}</ConversationContext.Provider>;
}
