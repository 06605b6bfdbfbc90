import { randomBytes } from 'node:crypto';

export function newAdminToken(): string {
  return `iop_admin_${randomBytes(24).toString('hex')}`;
}
