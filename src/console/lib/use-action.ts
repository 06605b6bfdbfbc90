import { useState } from 'preact/hooks';
import { explain } from './problem.ts';

export interface Action {
  busy: boolean;
  problem: string | undefined;
  run(work: () => Promise<unknown>): Promise<void>;
}

/** The progress and failure of something that the user set off. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; problem?: string }>({ busy: false });
  return {
    busy: state.busy,
    problem: state.problem,
    async run(work) {
      setState({ busy: true });
      try {
        await work();
        setState({ busy: false });
      } catch (error) {
        setState({ busy: false, problem: explain(error) });
      }
    },
  };
}
