// The front of `iop dev` in a process of its own, so that its CPU can be read apart. Its argument is workerd's port.
import { startFront } from '../../src/cli/local/front.ts';

const { url } = await startFront(0, Number(process.argv[2]));
process.on('disconnect', () => process.exit());
process.send?.(url);
