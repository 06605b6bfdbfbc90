import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The checkout, or the installed package. */
export const packageRoot: string = dirname(fileURLToPath(import.meta.resolve('iop-gateway/package.json')));
