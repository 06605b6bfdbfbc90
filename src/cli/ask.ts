import { confirm, isCancel, password, text } from '@clack/prompts';
import { CliError } from './errors.ts';

const output = process.stderr;

export const canAsk = (): boolean => Boolean(process.stdin.isTTY && output.isTTY);

async function answered<Answer>(question: Promise<Answer | symbol>): Promise<Answer> {
  const answer = await question;
  if (isCancel(answer)) throw new CliError('Cancelled; nothing was changed.');
  return answer as Answer;
}

const validate = (answer: string | undefined): string | undefined => (answer?.trim() ? undefined : 'Enter a value.');

export const askText = (message: string, placeholder: string): Promise<string> =>
  answered<string>(text({ message, placeholder, validate, output }));

export const askSecret = async (message: string): Promise<string> =>
  (await answered<string>(password({ message, validate, output }))).trim();

export const askYesOrNo = (message: string): Promise<boolean> => answered<boolean>(confirm({ message, output }));
