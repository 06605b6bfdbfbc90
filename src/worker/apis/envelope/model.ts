import { GatewayError } from '../../errors.ts';

export const MAX_MODEL_LENGTH = 256;

export function missingModel(): GatewayError {
  const message = 'Set "model" to the name of a model. GET /v1/models lists them.';
  return new GatewayError('missing_model', message, { param: 'model' });
}

export function ambiguousModel(reason: string): GatewayError {
  return new GatewayError('ambiguous_model', `Give "model" in one place only: ${reason}.`, { param: 'model' });
}
