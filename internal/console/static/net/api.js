import { load, save } from '../lib/saved.js';
import { Signal, sleep } from '../lib/signal.js';

/** The waits before each repeat of a call. Together they outlast a restart. */
const RETRY_DELAYS = [200, 600, 1500];
const CALL_TIMEOUT = 60_000;
const LOGIN_ENDED = 'This browser’s login has expired or was revoked.';

/** Says why the browser is no longer logged in. */
export const loggedOut = new Signal('');

export class ApiError extends Error {
  /** @param {{message: string, code: string, status: number, decision?: 'allow' | 'deny'}} error */
  constructor(error) {
    super(error.message);
    this.code = error.code;
    this.status = error.status;
    this.decision = error.decision;
  }
}

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ApiError ? error.code : '');

/** Reports whether the same call may yet succeed. @param {unknown} error */
export const isTransient = (error) => error instanceof ApiError && [0, 502, 503, 504].includes(error.status);

/** Reports whether the daemon has said no, and would again. @param {unknown} error */
export const isRefusal = (error) =>
  error instanceof ApiError && error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status);

/** Reports whether a change that failed may have taken effect. @param {unknown} error */
export const isUncertain = (error) => error instanceof ApiError && (error.status === 0 || error.status >= 500);

export const lostConnection = () =>
  new ApiError({ message: 'the daemon cannot be reached', code: 'unreachable', status: 0 });

/** The half of the login that a script can see. The other is the cookie. */
export const currentLogin = () => load('login', { id: '', key: '' });

// What one tab learns holds for them all.
addEventListener('storage', () => currentLogin().key || loggedOut.set(LOGIN_ENDED));

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

/**
 * Makes one attempt, and returns only a success.
 * @param {string} path
 * @param {RequestInit} init
 */
export async function send(path, init) {
  const { key } = currentLogin();
  const response = await fetch(`v1/${path}`, {
    ...init,
    cache: 'no-store',
    headers: { ...init.headers, 'Holdfast-Login': key },
  }).catch(() => Promise.reject(lostConnection()));
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const error = new ApiError(
    body?.error?.code
      ? body.error
      : { message: `the server answered ${response.status}`, code: '', status: response.status },
  );
  const isRedeeming = path === 'logins' && init.method === 'POST';
  if (error.code !== 'unauthorized' || isRedeeming) throw error;
  // Another tab has just logged in anew, so a repeat will be let in.
  if (key !== currentLogin().key && currentLogin().key) throw lostConnection();
  save('login', null);
  loggedOut.set(LOGIN_ENDED);
  throw error;
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} init
 * @returns {Promise<Page<T>>}
 */
async function call(path, init) {
  for (let attempt = 0; ; attempt++) {
    try {
      const signal = AbortSignal.any([AbortSignal.timeout(CALL_TIMEOUT), ...(init.signal ? [init.signal] : [])]);
      const response = await send(path, { ...init, signal });
      const value =
        response.status === 204 ? null : await response.json().catch(() => Promise.reject(lostConnection()));
      const next = /[?&]cursor=([^&>]*)/.exec(response.headers.get('Link') ?? '')?.[1] ?? '';
      return { value, more: next !== '', next: decodeURIComponent(next.replaceAll('+', ' ')) };
    } catch (error) {
      if (!isTransient(error) || attempt === RETRY_DELAYS.length || init.signal?.aborted) throw error;
      await sleep(RETRY_DELAYS[attempt]);
    }
  }
}

/** @typedef {Record<string, string | number | boolean>} Query */
/**
 * @template T
 * @typedef {{value: T, more: boolean, next: string}} Page `next` is the cursor of the page after it
 */

/**
 * Gets the first page of a list.
 * @template T
 * @param {string} path
 * @param {Query} query
 * @returns {Promise<Page<T>>}
 */
export function page(path, query) {
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  return call(search.size > 0 ? `${path}?${search}` : path, {});
}

/** @template T @param {string} path @param {Query} [query] @returns {Promise<T>} */
export const get = async (path, query = {}) => /** @type {T} */ ((await page(path, query)).value);

/**
 * Makes a change, which takes effect once however often it is sent with its key.
 * @template T
 * @param {'POST' | 'PATCH' | 'DELETE'} method
 * @param {string} path
 * @param {object} [body]
 * @param {string} [key]
 * @param {AbortSignal} [signal] ends the attempts, of which one may have arrived
 * @returns {Promise<T>}
 */
export async function change(method, path, body = {}, key = newKey(), signal = undefined) {
  const headers = { 'Content-Type': 'application/json', 'Idempotency-Key': key };
  return /** @type {T} */ ((await call(path, { method, headers, body: JSON.stringify(body), signal })).value);
}

/** Returns a `change` that keeps its key until it has an answer, so that a person's second try is not a second act. */
export function sender() {
  let unanswered = { request: '', key: '' };
  /**
   * @template T
   * @param {Parameters<typeof change>[0]} method
   * @param {string} path
   * @param {object} [body]
   * @param {AbortSignal} [signal]
   * @returns {Promise<T>}
   */
  return async (method, path, body, signal) => {
    const request = JSON.stringify([method, path, body]);
    if (unanswered.request !== request) unanswered = { request, key: newKey() };
    const value = /** @type {T} */ (await change(method, path, body, unanswered.key, signal));
    unanswered.request = '';
    return value;
  };
}

/**
 * Trades a link's code for a login, which replaces any that this browser had.
 * @param {string} code
 */
export async function logIn(code) {
  /** @type {{login: Api.Login, key: string}} */
  const { login, key } = await change('POST', 'logins', { code });
  save('login', { id: login.id, key });
}
