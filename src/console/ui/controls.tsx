import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { useAction } from '../lib/use-action.ts';
import { Icon, type IconName } from './icon.tsx';

interface ButtonProps {
  kind?: 'primary' | 'danger' | 'quiet';
  icon?: IconName;
  /** The accessible name, where the text is missing or is the same on many rows. */
  label?: string;
  submit?: boolean;
  /** Ignores presses but, unlike `disabled`, keeps the keyboard's focus. */
  busy?: boolean;
  pressed?: boolean;
  onClick?: () => unknown;
  children?: ComponentChildren;
}

export function Button({ kind, icon, label, submit, busy, pressed, onClick, children }: ButtonProps): VNode {
  return (
    <button
      type={submit ? 'submit' : 'button'}
      class={`button ${kind ?? ''} ${children ? '' : 'square'}`}
      aria-label={label}
      aria-disabled={busy}
      aria-pressed={pressed}
      title={children ? undefined : label}
      onClick={(event) => (busy ? event.preventDefault() : onClick?.())}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface ChoiceProps<Key extends string> {
  label: string;
  /** Each choice's text, by its value. */
  choices: Record<Key, string>;
  chosen: Key | undefined;
  onChoose: (key: Key) => void;
}

export function Segments<Key extends string>({ label, choices, chosen, onChoose }: ChoiceProps<Key>): VNode {
  return (
    <fieldset class="segments" aria-label={label}>
      {(Object.keys(choices) as Key[]).map((key) => (
        <button key={key} type="button" aria-pressed={key === chosen} onClick={() => onChoose(key)}>
          {choices[key]}
        </button>
      ))}
    </fieldset>
  );
}

export function Field(props: { label: string; hint?: string; children: ComponentChildren }): VNode {
  return (
    <div class="field">
      {/* biome-ignore lint/a11y/noLabelWithoutControl: the control is the child */}
      <label>
        <span>{props.label}</span>
        {props.children}
      </label>
      {props.hint && <small>{props.hint}</small>}
    </div>
  );
}

export function Checkboxes(props: {
  label: string;
  hint: string;
  name: string;
  all: string[];
  checked?: string[];
}): VNode {
  return (
    <fieldset class="field">
      <legend>{props.label}</legend>
      <div class="checkboxes">
        {props.all.map((value) => (
          <label key={value}>
            <input type="checkbox" name={props.name} value={value} defaultChecked={props.checked?.includes(value)} />
            {value}
          </label>
        ))}
      </div>
      <small>{props.hint}</small>
    </fieldset>
  );
}

const COPIED_NOTICE_MS = 2000;

/** Text to take elsewhere. */
export function Copyable({ text, label }: { text: string; label: string }): VNode {
  const [copied, setCopied] = useState(false);
  const copying = useAction();
  useEffect(() => {
    const timer = setTimeout(() => setCopied(false), COPIED_NOTICE_MS);
    return () => clearTimeout(timer);
  }, [copied]);
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text);
    setCopied(true);
  }
  return (
    <figure class="copyable" aria-label={label}>
      <pre>{text}</pre>
      <Button
        kind="quiet"
        icon={copied ? 'check' : 'copy'}
        label={copied ? 'Copied' : 'Copy'}
        onClick={() => copying.run(copy)}
      />
      {copying.problem && <small role="alert">The browser refused to copy. Select the text and copy it.</small>}
    </figure>
  );
}
