import * as z from 'zod';
import type { Effort, GenerateTask } from '../../../protocol/run.ts';
import { because, maybe } from './schema.ts';

type Think = GenerateTask['think'];

const EFFORTS = {
  none: false,
  minimal: 'low',
  low: 'low',
  medium: 'medium',
  high: 'high',
  xhigh: 'max',
  max: 'max',
} as const satisfies Record<string, Effort | false>;

export const EffortName = maybe(
  z.enum(Object.keys(EFFORTS) as (keyof typeof EFFORTS)[]).transform((name) => EFFORTS[name]),
);

const Switch = maybe(z.boolean());

/** 0 is off and -1 unlimited. Any other budget is a hard limit, which no backend here can keep. */
const Budget = maybe(
  z
    .number()
    .refine((tokens) => tokens <= 0, because('this model takes no thinking budget; set an effort, or 0 for none'))
    .transform((tokens) => tokens !== 0),
);

/** An extension object, of which only the thinking keys can be honoured. */
function only<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const isKnown = (value: object): boolean => Object.keys(value).every((key) => Object.hasOwn(shape, key));
  const reason = `this model takes only ${Object.keys(shape).join(', ')} here`;
  return z.looseObject(shape).refine(isKnown, because(reason)) as z.ZodType<z.output<z.ZodObject<Shape>>>;
}

/** Every engine's way to steer thinking, so that a caller's code works whichever backend serves the model. */
export const thinkingFields = {
  think: maybe(z.union([z.boolean(), EffortName], 'expected true or false')),
  thinking: maybe(
    z.preprocess(
      (on) => (typeof on === 'boolean' ? { type: on ? 'enabled' : 'disabled' } : on),
      z.object({ type: z.string() }),
    ),
  ),
  reasoning: maybe(z.object({ effort: EffortName, enabled: Switch })),
  reasoning_effort: EffortName,
  reasoning_budget_tokens: Budget,
  thinking_budget_tokens: Budget,
  thinking_token_budget: Budget,
  custom_params: maybe(only({ thinking_budget: Budget })),
  chat_template_kwargs: maybe(
    only({
      enable_thinking: Switch,
      thinking: Switch,
      // Templates take this one as a hint.
      thinking_budget: maybe(z.number().transform((tokens) => tokens !== 0)),
      reasoning_effort: EffortName,
    }),
  ),
};

type ThinkingFields = z.output<z.ZodObject<typeof thinkingFields>>;

/**
 * What the request says about thinking, and the field that says it. A native field outranks `think`; among native
 * ones a switch outranks an effort. `level` only grades thinking, and switches nothing on or off.
 */
export function thinkingOf(fields: ThinkingFields, level?: Effort | false): { think: Think; param: string } {
  const { thinking, reasoning, chat_template_kwargs: template } = fields;
  const effort = fields.reasoning_effort ?? reasoning?.effort ?? template?.reasoning_effort;
  const native: [string, Think | 'adaptive'][] = [
    ['chat_template_kwargs', template?.enable_thinking ?? template?.thinking ?? template?.thinking_budget],
    ['thinking', thinking && (thinking.type === 'enabled' || (thinking.type !== 'disabled' && 'adaptive'))],
    ['reasoning.enabled', reasoning?.enabled],
    ['reasoning_budget_tokens', fields.reasoning_budget_tokens],
    ['thinking_budget_tokens', fields.thinking_budget_tokens],
    ['thinking_token_budget', fields.thinking_token_budget],
    ['custom_params', fields.custom_params?.thinking_budget],
    [reasoning?.effort === undefined ? 'reasoning_effort' : 'reasoning.effort', effort],
  ];
  const [param, said] = native.find(([, value]) => value !== undefined) ?? ['think', fields.think];
  if (said === false || (typeof said === 'string' && said !== 'adaptive')) return { think: said, param };
  return { think: effort || level || (said === true ? true : undefined), param };
}
