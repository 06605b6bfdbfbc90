import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { submitted } from '../lib/form.ts';
import { useAction } from '../lib/use-action.ts';
import { Button, Copyable } from './controls.tsx';
import { Problem } from './layout.tsx';

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** A modal, open for as long as it is rendered. A drawer holds nothing to lose, so a click beside it closes it. */
export function Dialog({ title, drawer, onClose, children }: DialogProps & { drawer?: boolean }): VNode {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>('input, select, .copyable button')?.focus();
    // Closing, unlike removal, hands the focus back to whatever opened it.
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      ref={element}
      class={drawer ? 'drawer' : 'modal'}
      aria-label={title}
      closedby={drawer ? 'any' : 'closerequest'}
      onCancel={onClose}
    >
      <header>
        <h2>{title}</h2>
        <Button kind="quiet" icon="close" label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  verb: string;
  danger?: boolean;
  /** A failure is shown in the dialog, with the fields as they were. */
  onSubmit: (fields: FormData) => Promise<unknown>;
}

export function FormDialog({ title, verb, danger, onSubmit, onClose, children }: FormDialogProps): VNode {
  const { busy, problem, run } = useAction();
  return (
    <Dialog title={title} onClose={onClose}>
      <form class="stack" onSubmit={submitted((fields) => run(() => onSubmit(fields)))}>
        {children}
        <Problem text={problem} />
        <footer>
          <Button onClick={onClose}>Cancel</Button>
          <Button submit kind={danger ? 'danger' : 'primary'} busy={busy}>
            {verb}
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

export function SecretDialog({ title, secret, onClose, children }: DialogProps & { secret: string }): VNode {
  return (
    <Dialog title={title} onClose={onClose}>
      <div class="stack">
        <p>Copy it now. The gateway keeps only its hash, and cannot show it again.</p>
        <Copyable label="Secret" text={secret} />
        {children}
        <footer>
          <Button kind="primary" onClick={onClose}>
            Done
          </Button>
        </footer>
      </div>
    </Dialog>
  );
}
