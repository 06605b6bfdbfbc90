import type { TargetedKeyboardEvent, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { submitted } from '../../lib/form.ts';
import { useAction } from '../../lib/use-action.ts';
import { useQuery } from '../../lib/use-query.ts';
import { go, type View } from '../../lib/view.ts';
import { Button, Field, Segments } from '../../ui/controls.tsx';
import { Empty, Loaded, Page, Problem } from '../../ui/layout.tsx';
import { listModels } from './caller.ts';
import { type Turn, useConversation } from './conversation.tsx';
import { KeyPrompt } from './key-prompt.tsx';
import { TurnView } from './turn.tsx';

const FOLLOW_WITHIN_PX = 48;
const FIELDS_EXAMPLE = '{\n  "temperature": 0.2,\n  "top_k": 20\n}';

/** Follows the reply as it grows, unless the reader has scrolled up. */
function Transcript({ turns }: { turns: Turn[] }): VNode {
  const element = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    following.current = true;
  }, [turns.length]);
  useLayoutEffect(() => {
    if (following.current) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [turns]);
  return (
    <div
      ref={element}
      class="transcript"
      role="log"
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        following.current = scrollHeight - scrollTop - clientHeight < FOLLOW_WITHIN_PX;
      }}
    >
      {turns.map((turn, index) => (
        <TurnView key={index} turn={turn} />
      ))}
      {!turns.length && (
        <Empty title="Try a model" note="The reply streams in here, with its reasoning and a link to its record." />
      )}
    </div>
  );
}

function sendOnEnter(event: TargetedKeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

function Composer({ callerKey, model }: { callerKey: string; model: string }): VNode {
  const { turns, send, stop } = useConversation();
  const [prompt, setPrompt] = useState('');
  const { problem, run } = useAction();
  const streaming = turns.at(-1)?.state === 'streaming';
  async function submit(): Promise<void> {
    if (streaming || !prompt.trim()) return;
    send(callerKey, model, prompt);
    setPrompt('');
  }
  return (
    <form class="composer" onSubmit={submitted(() => run(submit))}>
      <Problem text={problem} />
      <textarea
        aria-label="Message"
        placeholder={`Message ${model}`}
        rows={1}
        value={prompt}
        onInput={(event) => setPrompt(event.currentTarget.value)}
        onKeyDown={sendOnEnter}
      />
      {streaming ? (
        <Button key="stop" icon="stop" onClick={stop}>
          Stop
        </Button>
      ) : (
        <Button key="send" submit kind="primary" icon="send">
          Send
        </Button>
      )}
    </form>
  );
}

function SettingsPanel({ models, model }: { models: string[]; model: string }): VNode {
  const { settings, configure } = useConversation();
  function choose(chosen: string): void {
    configure({ model: chosen });
    go('playground', { model: chosen });
  }
  return (
    <section class="card stack settings" aria-label="Settings">
      <Field label="Model">
        <select value={model} onChange={(event) => choose(event.currentTarget.value)}>
          {models.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      </Field>
      <div class="field">
        <span>Thinking</span>
        <Segments
          label="Thinking"
          choices={{ default: 'Default', on: 'On', off: 'Off' }}
          chosen={settings.think}
          onChoose={(think) => configure({ think })}
        />
      </div>
      <Field label="System prompt">
        <textarea
          rows={3}
          placeholder="None"
          value={settings.system}
          onInput={(event) => configure({ system: event.currentTarget.value })}
        />
      </Field>
      <Field
        label="Extra fields"
        hint="A JSON object, added to the request exactly as typed. Its fields replace those above."
      >
        <textarea
          class="mono"
          rows={7}
          spellcheck={false}
          autocapitalize="off"
          placeholder={FIELDS_EXAMPLE}
          value={settings.fields}
          onInput={(event) => configure({ fields: event.currentTarget.value })}
        />
      </Field>
    </section>
  );
}

function Chat({ callerKey, wanted }: { callerKey: string; wanted: string }): VNode {
  const { turns } = useConversation();
  const list = useQuery((signal) => listModels(callerKey, signal), { subject: callerKey });
  return (
    <Loaded query={list}>
      {(models) => {
        const model = models.includes(wanted) ? wanted : models[0];
        return model ? (
          <div class="playground">
            <div class="card chat">
              <Transcript turns={turns} />
              <Composer callerKey={callerKey} model={model} />
            </div>
            <SettingsPanel models={models} model={model} />
          </div>
        ) : (
          <div class="card">
            <Empty title="This key has no models" note="Add one to the catalog, or use a key that may call one." />
          </div>
        );
      }}
    </Loaded>
  );
}

export function Playground({ params }: View): VNode {
  const { key, setKey, settings, turns, clear } = useConversation();
  return (
    <Page
      title="Playground"
      note="Chat Completions, through the gateway"
      actions={
        key && (
          <>
            <Button kind="quiet" onClick={() => setKey(null)}>
              Change key
            </Button>
            {turns.length > 0 && (
              <Button icon="plus" onClick={clear}>
                New chat
              </Button>
            )}
          </>
        )
      }
    >
      {key ? <Chat callerKey={key} wanted={params.model ?? settings.model} /> : <KeyPrompt onKey={setKey} />}
    </Page>
  );
}
