import { useEffect, useRef, useState } from 'preact/hooks';
import { explain } from './problem.ts';

export interface Query<T> {
  /** The last good result. It stays while a refresh fails, and while another subject loads. */
  data: T | undefined;
  problem: string | undefined;
  /** True while `data` is of an earlier subject. */
  outdated: boolean;
  reload(): void;
}

interface QueryOptions<T> {
  /** What `load` depends on, as JSON: it runs again when this changes. */
  subject?: unknown;
  /** The pause between loads, or none to load once. Nothing is loaded while the tab is hidden. */
  everyMs?: number | ((data: T | undefined) => number | undefined);
}

export function useQuery<T>(load: (signal: AbortSignal) => Promise<T>, options: QueryOptions<T> = {}): Query<T> {
  const { everyMs } = options;
  const subject = JSON.stringify(options.subject ?? null);
  const [state, setState] = useState<{ subject: string; data?: T; problem?: string }>({ subject });
  const [reloads, setReloads] = useState(0);
  const latestLoad = useRef(load);
  latestLoad.current = load;

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;

    async function run(): Promise<void> {
      if (document.hidden) return document.addEventListener('visibilitychange', run, { once: true, signal });
      let data: T | undefined;
      try {
        data = await latestLoad.current(signal);
        if (signal.aborted) return;
        setState({ subject, data });
      } catch (error) {
        if (signal.aborted) return;
        setState((last) => ({
          subject,
          data: last.subject === subject ? last.data : undefined,
          problem: explain(error),
        }));
      }
      const pauseMs = typeof everyMs === 'function' ? everyMs(data) : everyMs;
      if (pauseMs) timer = setTimeout(run, pauseMs);
    }

    void run();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [subject, reloads, typeof everyMs === 'function' || everyMs]);

  const outdated = state.subject !== subject;
  return {
    data: state.data,
    problem: outdated ? undefined : state.problem,
    outdated,
    reload: () => setReloads((count) => count + 1),
  };
}
