import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { type AdminClient, AdminError, adminClient } from '../../client/admin.ts';
import { explain, pastedSecret } from './problem.ts';

const STORAGE_KEY = 'iop.token';

export interface Session {
  call: AdminClient['call'];
  /** False for the read-only token. */
  canWrite: boolean;
  version: string;
  signOut(): void;
}

export const SessionContext = createContext<Session | null>(null);
export const useSession = (): Session => useContext(SessionContext) as Session;

interface SignInState {
  session?: Session;
  /** True while a token kept from before a reload is checked. */
  resuming?: boolean;
  problem?: string;
}

export function useSignIn(): SignInState & { signIn(pasted: string): Promise<void> } {
  const [state, setState] = useState<SignInState>({ resuming: sessionStorage.getItem(STORAGE_KEY) !== null });

  function end(problem?: string): void {
    // The playground's key goes too.
    sessionStorage.clear();
    setState({ problem });
  }

  async function signIn(pasted: string): Promise<void> {
    try {
      const token = pastedSecret(pasted);
      const client = adminClient(location.origin, token);
      const { role, version } = await client.call('getSession');
      const call: AdminClient['call'] = (name, input) =>
        client.call(name, input).catch((error: unknown) => {
          if (error instanceof AdminError && error.status === 401) end('That token no longer works. Sign in again.');
          throw error;
        });
      sessionStorage.setItem(STORAGE_KEY, token);
      setState({ session: { call, canWrite: role === 'admin', version, signOut: () => end() } });
    } catch (error) {
      setState({ problem: explain(error) });
    }
  }

  useEffect(() => {
    const kept = sessionStorage.getItem(STORAGE_KEY);
    if (kept !== null) void signIn(kept);
  }, []);

  return { ...state, signIn };
}
