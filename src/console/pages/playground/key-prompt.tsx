import type { VNode } from 'preact';
import { submitted, textOf } from '../../lib/form.ts';
import { HOUR_MS } from '../../lib/format.ts';
import { pastedSecret } from '../../lib/problem.ts';
import { useSession } from '../../lib/session.ts';
import { useAction } from '../../lib/use-action.ts';
import { Button } from '../../ui/controls.tsx';
import { Empty, Problem } from '../../ui/layout.tsx';
import { listModels } from './caller.ts';

export function KeyPrompt({ onKey }: { onKey: (key: string) => void }): VNode {
  const { call, canWrite } = useSession();
  const { busy, problem, run } = useAction();

  async function make(): Promise<void> {
    const name = `playground-${Date.now().toString(36)}`;
    const { key } = await call('createKey', {
      body: { name, expires_at: new Date(Date.now() + HOUR_MS).toISOString() },
    });
    onKey(key);
  }
  async function paste(fields: FormData): Promise<void> {
    const key = pastedSecret(textOf(fields, 'key'));
    await listModels(key);
    onKey(key);
  }

  return (
    <div class="card">
      <Empty
        title="The playground needs a caller key"
        note="It calls /v1 as any client would, under that key's limits. The token that you signed in with is not a key."
      >
        {canWrite && (
          <>
            <Button kind="primary" icon="keys" busy={busy} onClick={() => run(make)}>
              Make a one-hour key
            </Button>
            <small class="muted">or</small>
          </>
        )}
        <form class="row" onSubmit={submitted((fields) => run(() => paste(fields)))}>
          <input
            name="key"
            type="password"
            aria-label="Caller key"
            placeholder="Paste a key"
            autocomplete="off"
            required
          />
          <Button submit busy={busy}>
            Use key
          </Button>
        </form>
        <Problem text={problem} />
      </Empty>
    </div>
  );
}
