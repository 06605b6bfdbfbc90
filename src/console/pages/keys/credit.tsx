import type { VNode } from 'preact';
import type { KeyInfo } from '../../../protocol/admin/keys.ts';
import { textOf } from '../../lib/form.ts';
import { plural, usd } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { Field } from '../../ui/controls.tsx';
import { FormDialog } from '../../ui/dialog.tsx';

export function CreditDialog({ of: key, onClose }: { of: KeyInfo; onClose: () => void }): VNode {
  const { call } = useSession();
  async function credit(fields: FormData): Promise<void> {
    const body = { tokens: Number(textOf(fields, 'tokens')), usd: Number(textOf(fields, 'usd')) };
    await call('creditKey', { params: { name: key.name }, body });
    onClose();
  }
  return (
    <FormDialog title={`Credit ${key.name}`} verb="Credit" onSubmit={credit} onClose={onClose}>
      <p>
        It has spent {plural(key.spent_tokens, 'token')} and {usd(key.spent_usd)}
        {key.period && ` this ${key.period}`}. A credit takes some of that off, and is shown under Usage.
      </p>
      <div class="fields">
        <Field label="Tokens">
          <input name="tokens" type="number" step="1" max={key.spent_tokens} />
        </Field>
        <Field label="USD">
          <input name="usd" type="number" step="any" />
        </Field>
      </div>
    </FormDialog>
  );
}
