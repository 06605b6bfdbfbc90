import type { VNode } from 'preact';
import type { DoctorCheck } from '../../../protocol/admin/providers.ts';
import { plural, sentence } from '../../lib/format.ts';
import { Button } from '../../ui/controls.tsx';
import { Status } from '../../ui/figures.tsx';
import { Card } from '../../ui/layout.tsx';
import { type Column, Table } from '../../ui/table.tsx';

const TONES = { fail: 'bad', warn: 'warn', pass: 'good' } as const;

const COLUMNS: Column<DoctorCheck>[] = [
  { label: 'Provider', cell: ({ provider }) => <span class="name">{provider}</span> },
  { label: 'Check', cell: ({ check }) => sentence(check) },
  { label: 'Result', cell: ({ result }) => <Status tone={TONES[result]} text={sentence(result)} /> },
  {
    label: 'Finding',
    kind: 'prose',
    cell: ({ detail, fix }) => (
      <>
        {detail}
        {fix && <p class="muted">{fix}</p>}
      </>
    ),
  },
];

export function Checks({ checks, onClose }: { checks: DoctorCheck[]; onClose: () => void }): VNode {
  const worstFirst = Object.keys(TONES).flatMap((wanted) => checks.filter(({ result }) => result === wanted));
  return (
    <Card
      title="Checks"
      note={`${checks.filter(({ result }) => result === 'pass').length} of ${plural(checks.length, 'check')} passed`}
      actions={<Button kind="quiet" icon="close" label="Hide the checks" onClick={onClose} />}
    >
      <Table label="Checks" columns={COLUMNS} rows={worstFirst} rowKey={(_, index) => index} />
    </Card>
  );
}
