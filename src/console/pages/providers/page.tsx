import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DoctorCheck, ProviderStatus } from '../../../protocol/admin/providers.ts';
import { count, duration, plural } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useAction } from '../../lib/use-action.ts';
import { href } from '../../lib/view.ts';
import { Button } from '../../ui/controls.tsx';
import { FormDialog } from '../../ui/dialog.tsx';
import { Empty, Facts, Loaded, Page, Problem } from '../../ui/layout.tsx';
import { Checks } from './checks.tsx';
import { Health, useProviders } from './health.tsx';
import { Runners } from './runners.tsx';

const REACHED_BY: Record<ProviderStatus['reached_by'], string> = {
  url: 'Passthrough, by URL',
  access: 'Passthrough, behind Access',
  vpc: 'Passthrough, over Workers VPC',
  runner: "Passthrough, over a runner's socket",
};

function DrainDialog(props: { provider: ProviderStatus; all: ProviderStatus[]; onDone: () => void }): VNode {
  const { call } = useSession();
  const { name, models } = props.provider;
  const others = props.all.filter((other) => other.name !== name && other.up && !other.drained);
  const stranded = models.filter((model) => !others.some((other) => other.models.includes(model)));
  const drain = (): Promise<void> => call('drainProvider', { params: { name } }).then(props.onDone);
  return (
    <FormDialog
      title={`Drain ${name}?`}
      verb="Drain"
      danger={stranded.length > 0}
      onSubmit={drain}
      onClose={props.onDone}
    >
      <p>It gets no new requests until you resume it. Those already open will finish.</p>
      {stranded.length > 0 && (
        <p class="notice">
          No other provider is up for {stranded.join(', ')}, so those calls will go to a fallback or fail.
        </p>
      )}
    </FormDialog>
  );
}

function ProviderCard(props: { provider: ProviderStatus; all: ProviderStatus[]; onChange: () => void }): VNode {
  const { call, canWrite } = useSession();
  const { provider, all, onChange } = props;
  const { name, drained, waiting, max_concurrency, models } = provider;
  const running = Math.max(0, provider.running - waiting);
  const [confirming, setConfirming] = useState(false);
  const resuming = useAction();
  const resume = (): Promise<void> => resuming.run(() => call('resumeProvider', { params: { name } }).then(onChange));
  function closeDialog(): void {
    setConfirming(false);
    onChange();
  }
  return (
    <section class="card provider" aria-label={name}>
      <header>
        <div>
          <h2>{name}</h2>
          <small class="muted">
            {provider.type === 'runner' ? 'Normalized, by a runner' : REACHED_BY[provider.reached_by]}
          </small>
        </div>
        <Health provider={provider} />
      </header>
      <Facts
        facts={{
          Running: max_concurrency ? `${count(running)} of ${count(max_concurrency)}` : count(running),
          'In line': count(waiting),
          'Probe time': duration(provider.latency_ms),
          Models: models.length ? models.map((model) => <div key={model}>{model}</div>) : 'None',
        }}
      />
      {provider.detail && <p class={provider.up ? 'notice' : 'problem'}>{provider.detail}</p>}
      <Problem text={resuming.problem} />
      <footer>
        <a href={href('requests', { provider: name })}>Requests</a>
        {canWrite && (
          <Button busy={resuming.busy} onClick={drained ? resume : () => setConfirming(true)}>
            {drained ? 'Resume' : 'Drain'}
          </Button>
        )}
      </footer>
      {confirming && <DrainDialog provider={provider} all={all} onDone={closeDialog} />}
    </section>
  );
}

export function Providers(): VNode {
  const { call, canWrite } = useSession();
  const status = useProviders();
  const checking = useAction();
  const [checks, setChecks] = useState<DoctorCheck[]>();
  const providers = status.data?.providers ?? [];
  const check = (): Promise<void> => checking.run(async () => setChecks((await call('runDoctor')).checks));
  return (
    <Page
      title="Providers"
      note={
        providers.length
          ? `${providers.filter(({ up }) => up).length} of ${plural(providers.length, 'provider')} up in catalog version ${status.data?.catalog_version}`
          : 'The servers behind your models'
      }
      actions={
        canWrite &&
        providers.length > 0 && (
          <Button icon="check" busy={checking.busy} onClick={check}>
            {checking.busy ? 'Checking…' : 'Check each hop'}
          </Button>
        )
      }
    >
      <Problem text={checking.problem} />
      {checks && <Checks checks={checks} onClose={() => setChecks(undefined)} />}
      <Loaded query={status}>
        {() =>
          providers.length ? (
            <div class="providers">
              {providers.map((provider) => (
                <ProviderCard key={provider.name} provider={provider} all={providers} onChange={status.reload} />
              ))}
            </div>
          ) : (
            <div class="card">
              <Empty
                title="The catalog has no providers"
                note={
                  <>
                    <code>iop init</code> writes an iop.toml from your servers, and <code>iop apply</code> publishes it.
                  </>
                }
              />
            </div>
          )
        }
      </Loaded>
      <Runners providers={providers.filter(({ reached_by }) => reached_by === 'runner').map(({ name }) => name)} />
    </Page>
  );
}
