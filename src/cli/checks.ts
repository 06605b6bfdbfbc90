import type { AdminClient } from '../client/admin.ts';
import type { DoctorCheck } from '../protocol/admin/providers.ts';
import { plural } from './format.ts';
import { print, printable, type Style } from './output.ts';
import { withProgress } from './progress.ts';
import { printTable } from './table.ts';

const RESULT_STYLES: Record<DoctorCheck['result'], Style> = { pass: 'green', warn: 'yellow', fail: 'red' };

/** Has the gateway check each hop. */
export async function runChecks(gateway: AdminClient): Promise<DoctorCheck[]> {
  const { checks } = await withProgress('Checking each provider from the gateway', () => gateway.call('runDoctor'));
  return checks;
}

export function printChecks(checks: DoctorCheck[]): void {
  if (checks.length === 0) {
    print('There are no providers to check. Publish a catalog with `iop apply`.');
    return;
  }
  printTable(checks, [
    { title: 'PROVIDER', cell: ({ provider }) => provider },
    { title: 'CHECK', cell: ({ check }) => check },
    { title: 'RESULT', cell: ({ result }) => result, style: ({ result }) => RESULT_STYLES[result] },
    { title: 'DETAIL', cell: ({ detail }) => detail },
  ]);
  print('');
  for (const { provider, check, fix } of checks) if (fix) print(printable(`To fix ${provider} (${check}): ${fix}`));
  const count = (wanted: DoctorCheck['result']): number => checks.filter(({ result }) => result === wanted).length;
  print(`${count('pass')} passed, ${plural(count('warn'), 'warning')}, ${count('fail')} failed.`);
}
