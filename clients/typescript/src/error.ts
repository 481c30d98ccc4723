import type * as Api from './types.js';

/** A call that the daemon refused, or that did not reach it. */
export class HoldfastError extends Error {
  override readonly name = 'HoldfastError';
  /** The HTTP status, or 0 if the daemon could not be reached. */
  readonly status: number;
  readonly code: Api.Code;
  /** All that the daemon said, such as the decision that won or the limit that was reached. */
  readonly detail: Api.Error;

  constructor(detail: Api.Error, options?: ErrorOptions) {
    super(detail.message, options);
    this.status = detail.status;
    this.code = detail.code;
    this.detail = detail;
  }
}

export function unreachable(cause: unknown): never {
  throw new HoldfastError({ message: 'the daemon cannot be reached', code: 'unavailable', status: 0 }, { cause });
}

/** Reads an answer that is no success. It may be a proxy's. */
export async function refusal(response: Response): Promise<HoldfastError> {
  const { status, url } = response;
  const body = await response.json().catch(() => undefined);
  const other = { message: `${url} answered ${status}`, code: 'internal', status };
  return new HoldfastError(body?.error?.code ? body.error : other);
}
