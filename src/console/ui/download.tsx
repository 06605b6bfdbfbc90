import type { VNode } from 'preact';
import { useAction } from '../lib/use-action.ts';
import { Button } from './controls.tsx';
import { Problem } from './layout.tsx';

/** Saves a reply as a file. A plain link could not do it without putting the token in a URL. */
export function Download({ name, text, load }: { name: string; text: string; load: () => Promise<Response> }): VNode {
  const { busy, problem, run } = useAction();
  async function save(): Promise<void> {
    const href = URL.createObjectURL(await (await load()).blob());
    Object.assign(document.createElement('a'), { href, download: name }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <>
      <Button icon="download" label={`Download ${text}`} busy={busy} onClick={() => run(save)}>
        {text}
      </Button>
      <Problem text={problem} />
    </>
  );
}
