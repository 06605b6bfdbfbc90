import type { Fault } from '../../protocol/runner-frames.ts';

/** What a call is made to: one API of one model on one provider. */
export interface Service {
  readonly provider: string;
  /** The provider's name for it. */
  readonly model: string;
  readonly path: string;
}

/** Something that is down: a whole provider, one of its models, or one API of a model. */
export interface Outage extends Fault, Partial<Service> {
  readonly provider: string;
  /** The provider still serves: by another API, on another runner, or another model. */
  readonly partial?: boolean;
  /** It shows in the status, but is too uncertain to move traffic, which will itself show whether it is real. */
  readonly advisory?: boolean;
}

/** Every outage, as all isolates are told of them. A higher version is newer. */
export interface HealthView {
  readonly version: number;
  readonly outages: readonly Outage[];
}

export const ALL_WELL: HealthView = { version: 0, outages: [] };

export function covers(outage: Outage, { provider, model, path }: Service): boolean {
  return outage.provider === provider && (outage.model ?? model) === model && (outage.path ?? path) === path;
}

/** The worst outage that a call to this service would meet. */
export function outageOf({ outages }: HealthView, service: Service): Outage | undefined {
  const met = outages.filter((outage) => !outage.advisory && covers(outage, service));
  return met.find(({ frozen }) => frozen) ?? met[0];
}

/** How bad a target's state is, for choosing between targets: up, down, or frozen. */
export type Sickness = 0 | 1 | 2;
export const UP = 0;
export const FROZEN = 2;

export function sicknessOf(view: HealthView, service: Service): Sickness {
  const outage = outageOf(view, service);
  return outage ? (outage.frozen ? FROZEN : 1) : UP;
}

/** Whether a call that this service has just served says anything new about the outage. */
export function isRefutedBy(outage: Outage, service: Service): boolean {
  const isSameModel = outage.provider === service.provider && outage.model === service.model;
  return covers(outage, service) || (isSameModel && !outage.partial);
}

/** Whether a provider's status may mean that it is sick, and not only that the request was bad or came at a bad time. */
export function isSuspicious(status: number): boolean {
  return (status >= 500 && status !== 501) || status === 401 || status === 403 || status === 404;
}
