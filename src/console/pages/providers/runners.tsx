import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { RunnerConnection, RunnerInfo } from '../../../protocol/admin/runners.ts';
import { textOf } from '../../lib/form.ts';
import { ago } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { Button, Checkboxes, Field } from '../../ui/controls.tsx';
import { FormDialog, SecretDialog } from '../../ui/dialog.tsx';
import { Nothing, Status } from '../../ui/figures.tsx';
import { Card, Empty, Loaded } from '../../ui/layout.tsx';
import { type Column, Table, TwoLines } from '../../ui/table.tsx';

const REFRESH_MS = 5000;

type Step = { to: 'create' } | { to: 'revoke'; name: string } | { to: 'show'; name: string; token: string };

function Presence({ connections }: RunnerInfo): VNode {
  const [first] = connections;
  if (!first) return <Status tone="idle" text="Offline" />;
  const draining = connections.every((connection) => connection.draining);
  return (
    <TwoLines under={`${ago(first.connected_at)}, version ${first.version}`}>
      <Status tone={draining ? 'busy' : 'good'} text={draining ? 'Draining' : 'Connected'} />
    </TwoLines>
  );
}

const offers = ({ provider, tunnel, backends }: RunnerConnection): VNode[] => [
  ...(tunnel ? [<div key={provider}>Tunnel to {provider}</div>] : []),
  ...backends.map(({ name, adapter, busy, slots, down }) => (
    <div key={name}>
      {name}{' '}
      <span class="muted">
        by {adapter}, {busy} of {slots} slots busy
      </span>
      {down && <div class="alarm">{down}</div>}
    </div>
  )),
];

const COLUMNS: Column<RunnerInfo>[] = [
  { label: 'Name', cell: ({ name }) => <span class="name">{name}</span> },
  { label: 'State', cell: Presence },
  { label: 'Providers', cell: ({ providers }) => providers.join(', ') },
  {
    label: 'Serves',
    kind: 'prose',
    cell: ({ connections }) => (connections.length ? connections.map(offers) : <Nothing />),
  },
];

/** `providers` are those of the catalog that a runner can serve. */
export function Runners({ providers }: { providers: string[] }): VNode {
  const { call, canWrite } = useSession();
  const list = useQuery((signal) => call('listRunners', { signal }), { everyMs: REFRESH_MS });
  const [step, setStep] = useState<Step>();
  function close(): void {
    setStep(undefined);
    list.reload();
  }
  async function create(fields: FormData): Promise<void> {
    const body = { name: textOf(fields, 'name'), providers: fields.getAll('providers').map(String) };
    if (!body.providers.length) throw new Error('Tick the providers that this runner will serve.');
    setStep({ to: 'show', ...(await call('createRunner', { body })) });
  }
  const actions: Column<RunnerInfo> = {
    label: 'Actions',
    kind: 'actions',
    cell: ({ name }) => (
      <Button kind="quiet" label={`Revoke ${name}`} onClick={() => setStep({ to: 'revoke', name })}>
        Revoke
      </Button>
    ),
  };
  return (
    <Card
      title="Runners"
      note="Machines that dial out to this gateway"
      actions={
        canWrite &&
        providers.length > 0 && (
          <Button icon="plus" onClick={() => setStep({ to: 'create' })}>
            New runner
          </Button>
        )
      }
    >
      <Loaded query={list}>
        {({ runners }) =>
          runners.length ? (
            <Table
              label="Runners"
              columns={canWrite ? [...COLUMNS, actions] : COLUMNS}
              rows={runners}
              rowKey={({ name }) => name}
            />
          ) : (
            <Empty
              title="No runners"
              note={
                <>
                  A provider with <code>type = "runner"</code> or <code>via = "runner"</code> needs one. It reaches
                  Ollama, a CLI or a private server with no open port.
                </>
              }
            />
          )
        }
      </Loaded>
      {step?.to === 'create' && (
        <FormDialog title="New runner" verb="Make token" onSubmit={create} onClose={close}>
          <Field label="Name">
            <input name="name" required autocomplete="off" />
          </Field>
          <Checkboxes label="Providers" hint="Its token is good for these alone." name="providers" all={providers} />
        </FormDialog>
      )}
      {step?.to === 'show' && (
        <SecretDialog title={`The token for ${step.name}`} secret={step.token} onClose={close}>
          <p class="muted">
            On its machine, set <code>IOP_RUNNER_TOKEN</code> to this and <code>IOP_URL</code> to{' '}
            <code>{location.origin}</code>, then run <code>iop runner</code>.
          </p>
        </SecretDialog>
      )}
      {step?.to === 'revoke' && (
        <FormDialog
          danger
          title={`Revoke ${step.name}?`}
          verb="Revoke"
          onSubmit={() => call('revokeRunner', { params: { name: step.name } }).then(close)}
          onClose={close}
        >
          <p>Its token stops working and its connections close at once. This cannot be undone.</p>
        </FormDialog>
      )}
    </Card>
  );
}
