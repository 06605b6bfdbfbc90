import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { fileProblems, readText } from '../files.ts';
import { Environment } from './environment.ts';
import { readYaml } from './read.ts';
import { isMapping, type Omission } from './section.ts';

const MAX_DEPLOYMENTS = 2000;

/** A proxy's config with all that it draws on. */
export interface Config {
  settings: Record<string, unknown>;
  environment: Environment;
  /** Includes that are not there, and so could say anything. */
  missingFiles: string[];
  leftOut: Omission[];
  notes: string[];
  /** Every file that it was read from. */
  files: string[];
}

const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

/** As in LiteLLM, an included list is appended, and any other value replaces the one before it. */
function withIncludes(path: string, main: Record<string, unknown>, notes: string[]): Omit<Config, 'environment'> {
  const settings = new Map<string, unknown>();
  const [missingFiles, leftOut, pending]: [string[], Omission[], string[]] = [[], [], []];
  const merge = ({ include, ...rest }: Record<string, unknown>, name: string): void => {
    pending.push(...[include ?? []].flat().map(String));
    for (const [key, value] of Object.entries(rest)) {
      const earlier = settings.get(key);
      const appends = Array.isArray(earlier) && Array.isArray(value);
      if (earlier && !appends) leftOut.push({ setting: key, reason: `the one in ${name} replaces it, as in LiteLLM` });
      settings.set(key, appends ? [...earlier, ...value] : value);
    }
  };
  merge(main, path);
  const seen = new Set([resolve(path)]);
  for (const name of pending) {
    const file = resolve(dirname(path), name);
    if (seen.has(file)) continue;
    seen.add(file);
    if (isFile(file)) {
      const included = readYaml(file, notes) ?? {};
      if (!isMapping(included)) throw fileProblems(file, ['an included file should be a mapping']);
      merge(included, name);
    } else {
      missingFiles.push(name);
      leftOut.push({ setting: 'include', reason: `${name} was not found beside the config` });
    }
  }
  return { settings: Object.fromEntries(settings), missingFiles, leftOut, notes, files: [...seen].filter(isFile) };
}

export function readConfig(path: string): Config {
  const notes: string[] = [];
  const main = readYaml(path, notes);
  const merged = withIncludes(path, isMapping(main) ? main : {}, notes);
  const { model_list, environment_variables } = merged.settings;
  if (!Array.isArray(model_list)) {
    const missing = merged.missingFiles.map((name) => `include: ${name} was not found`);
    throw fileProblems(path, ["model_list: missing, or not a list; give the LiteLLM proxy's config.yaml", ...missing]);
  }
  if (model_list.length > MAX_DEPLOYMENTS) throw fileProblems(path, ['model_list: more than 2,000 entries']);
  const dotenvFile = join(dirname(path), '.env');
  const dotenv = isFile(dotenvFile) ? parseEnv(readText(dotenvFile)) : {};
  const own = isMapping(environment_variables) ? environment_variables : {};
  const files = [...merged.files, ...[dotenvFile].filter(isFile)];
  return { ...merged, files, environment: new Environment(own, process.env, dotenv) };
}
