import type { VNode } from 'preact';
import { submitted, textOf } from './lib/form.ts';
import { useAction } from './lib/use-action.ts';
import { Button, Field } from './ui/controls.tsx';
import { Brand } from './ui/icon.tsx';
import { Problem } from './ui/layout.tsx';

export function SignIn({ problem, signIn }: { problem?: string; signIn: (token: string) => Promise<void> }): VNode {
  const { busy, run } = useAction();
  return (
    <main class="sign-in">
      <Brand />
      <form class="card stack" onSubmit={submitted((fields) => run(() => signIn(textOf(fields, 'token'))))}>
        <div>
          <h1>Sign in</h1>
          <p class="muted">{location.host}</p>
        </div>
        <Field label="Token" hint="The admin token or the read-only one. It is kept for this tab only.">
          <input name="token" type="password" autocomplete="current-password" required autofocus />
        </Field>
        <Problem text={problem} />
        <Button submit kind="primary" busy={busy}>
          Sign in
        </Button>
      </form>
      <p class="footnote">
        <code>iop dev</code> prints the admin token; <code>iop deploy</code> names the file that holds it.
      </p>
    </main>
  );
}
