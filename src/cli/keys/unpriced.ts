import { existsSync } from 'node:fs';
import { Catalog } from '../../protocol/catalog.ts';
import { type BudgetedKey, unpricedUse } from '../../protocol/unpriced.ts';
import { CATALOG_FILE } from '../catalog/file.ts';
import { reasonOf } from '../errors.ts';
import { readToml } from '../files.ts';
import { connect, currentUrl, type Gateway } from '../gateway.ts';
import { printable, warn } from '../output.ts';

const hasUsdBudget = ({ budget_usd }: BudgetedKey): boolean => Boolean(budget_usd);

function warnAgainst(catalog: Catalog, keys: BudgetedKey[]): void {
  const use = unpricedUse(catalog, keys);
  if (use) warn(printable(`${use.detail} ${use.fix}`));
}

export async function warnOfUnpricedModels(gateway: Gateway, keys: BudgetedKey[]): Promise<void> {
  if (keys.some(hasUsdBudget)) warnAgainst((await gateway.call('getCatalog')).catalog, keys);
}

/** A dry run needs no gateway, so it goes by this folder's catalog where there is none, and never fails. */
export async function warnOfUnpricedModelsInDryRun(keys: BudgetedKey[]): Promise<void> {
  if (!keys.some(hasUsdBudget)) return;
  try {
    if (!currentUrl() && existsSync(CATALOG_FILE)) warnAgainst(readToml(CATALOG_FILE, Catalog), keys);
    else await warnOfUnpricedModels(connect(), keys);
  } catch (error) {
    warn(`a budget in USD works only on models that have a price, which was not checked. ${reasonOf(error)}`);
  }
}
