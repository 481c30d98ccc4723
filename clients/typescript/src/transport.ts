import { HoldfastError, refusal, unreachable } from './error.js';
import { readFrames } from './sse.js';
import type * as Api from './types.js';

export interface Options {
  /** The daemon's address. In a browser it may be relative to the page. */
  url: string;
  /** A token, or a function that gets one. That is called at first, and again whenever its token is refused. */
  token: string | (() => string | Promise<string>);
  /** For how many milliseconds a call or a stream tries again while the daemon is away: 30,000 by default. */
  patience?: number;
  /** Replaces the global fetch. */
  fetch?: typeof fetch;
}

export interface CallOptions {
  /** Ends the call or the stream, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** Makes a write happen once even across your own restarts. By default each call has a key of its own. */
  idempotencyKey?: string;
}

/** A file's content, in a form that can be sent again. */
export type Upload = Blob | BufferSource | string;

export interface Page<T> {
  items: T[];
  /** The `cursor` of the next page, if there is one. */
  cursor?: string;
}

/** Await it for one page, or loop over it with `for await` for the items of all pages. */
export type Pages<T> = Promise<Page<T>> & AsyncIterable<T>;

/** An event of any thread, with the cursor from which to go on. */
export interface Frame {
  cursor: number;
  event: Api.Event;
}

interface Call extends CallOptions {
  method: string;
  path: string;
  query?: Record<string, string | number | boolean | Record<string, string> | undefined>;
  body?: unknown;
  upload?: Upload;
  lastEventID?: string;
}

const FIRST_DELAY = 50;
const MAX_DELAY = 2000;
/** Three of the daemon's keep-alives. */
const MAX_SILENCE = 45_000;
/** Tells a quiet stream from one that never worked. */
const STEADY_AFTER = 2000;
const TRANSIENT = [0, 502, 503, 504];

/** Fills in a path. No id can turn it into that of another route. */
export function at(parts: TemplateStringsArray, ...ids: string[]): string {
  for (const id of ids) if (!id || id === '.' || id === '..') throw new TypeError(`"${id}" is not an id`);
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

function search(query: Call['query'] = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => {
    if (typeof value !== 'object') return value === undefined ? [] : [[name, String(value)]];
    return Object.entries(value).map(([key, text]) => [`${name}.${key}`, text]);
  });
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    signal?.addEventListener('abort', wake);
  });
}

/** Returns what to do after each of a run of failures: it waits, or throws if that is no use. */
function backOff(patience: number, statuses: number[], signal?: AbortSignal): (error: unknown) => Promise<void> {
  let giveUp: number | undefined;
  let delay = FIRST_DELAY;
  return async (error) => {
    signal?.throwIfAborted();
    giveUp ??= Date.now() + patience;
    if (!(error instanceof HoldfastError && statuses.includes(error.status)) || Date.now() >= giveUp) throw error;
    // Chance keeps a restarted daemon's clients from all coming back at once.
    await sleep(delay * (0.5 + Math.random() / 2), signal);
    delay = Math.min(2 * delay, MAX_DELAY);
  };
}

/** Makes calls, and repeats them through a restart of the daemon and the expiry of a token. */
export class Transport {
  readonly #options: Options;
  readonly #url: string;
  readonly #patience: number;
  #token?: Promise<string>;

  constructor(options: Options) {
    this.#options = options;
    this.#url = new URL(options.url, globalThis.location?.href).href.replace(/\/+$/, '');
    this.#patience = options.patience ?? 30_000;
    if (!/^https?:/.test(this.#url)) throw new TypeError('the url must begin with http:// or https://');
  }

  response(call: Call): Promise<Response> {
    return this.#repeat(call, async (response) => response);
  }

  json<T>(call: Call): Promise<T> {
    return this.#repeat(call, parse<T>);
  }

  pages<T>(call: Call): Pages<T> {
    const get = (query: Call['query']) =>
      this.#repeat({ ...call, query }, async (response): Promise<Page<T>> => {
        const next = /<[^>?]*(\?[^>]*)>; rel="next"/.exec(response.headers.get('Link') ?? '');
        return { items: await parse(response), cursor: new URLSearchParams(next?.[1]).get('cursor') ?? undefined };
      });
    const first = get(call.query);
    return Object.assign(first, {
      async *[Symbol.asyncIterator]() {
        for (let page = await first; ; page = await get({ ...call.query, cursor: page.cursor })) {
          yield* page.items;
          if (!page.cursor) return;
        }
      },
    });
  }

  async *events(call: Call): AsyncGenerator<Api.Event, void> {
    for await (const { event } of this.frames(call)) yield event;
  }

  /** Yields each event once and in order, over as many connections as it takes. */
  async *frames(call: Call): AsyncGenerator<Frame, void> {
    // The daemon may still count the connection that was lost against an owner's limit.
    const newRun = () => backOff(this.#patience, [...TRANSIENT, 429], call.signal);
    for (let failed = newRun(); ; ) {
      const [connection, from] = [new AbortController(), call.lastEventID];
      const signal = AbortSignal.any(call.signal ? [call.signal, connection.signal] : [connection.signal]);
      const heard = <T>(next: Promise<T>) => {
        const silence = setTimeout(() => connection.abort(), MAX_SILENCE);
        return next.finally(() => clearTimeout(silence));
      };
      let opened = Infinity;
      try {
        const response = await heard(this.#send({ ...call, signal }));
        opened = Date.now();
        for await (const { id, data } of readFrames(response, heard)) {
          call.signal?.throwIfAborted();
          call = { ...call, lastEventID: id, query: { ...call.query, replay_limit: undefined } };
          yield { cursor: Number(id), event: JSON.parse(data) };
        }
      } catch (error) {
        if (call.lastEventID !== from || Date.now() - opened > STEADY_AFTER) failed = newRun();
        await failed(error);
      } finally {
        connection.abort();
      }
    }
  }

  /** All attempts at a write have one key, so it happens once. */
  async #repeat<T>(call: Call, read: (response: Response) => Promise<T>): Promise<T> {
    const idempotencyKey = call.idempotencyKey ?? crypto.getRandomValues(new Uint32Array(4)).join('-');
    for (const failed = backOff(this.#patience, TRANSIENT, call.signal); ; ) {
      try {
        return await read(await this.#send({ ...call, idempotencyKey }));
      } catch (error) {
        await failed(error);
      }
    }
  }

  /** Makes one attempt, or two if a token must be renewed, and returns only a success. */
  async #send(call: Call, mayRenew = typeof this.#options.token === 'function'): Promise<Response> {
    const token = (this.#token ??= this.#getToken());
    const headers = new Headers({ Authorization: `Bearer ${(await token).trim()}` });
    if (call.body !== undefined) headers.set('Content-Type', 'application/json');
    if (call.method !== 'GET' && call.idempotencyKey) headers.set('Idempotency-Key', call.idempotencyKey);
    if (call.lastEventID) headers.set('Last-Event-ID', call.lastEventID);
    const init = { method: call.method, headers, body: call.upload ?? JSON.stringify(call.body), signal: call.signal };
    const send = this.#options.fetch ?? fetch;
    const response = await send(this.#url + call.path + search(call.query), init).catch(unreachable);
    if (response.ok) return response;
    const error = await refusal(response);
    if (response.status !== 401 || !mayRenew) throw error;
    // Calls that are refused together share one renewal.
    if (this.#token === token) this.#token = undefined;
    return this.#send(call, false);
  }

  /** A failure is not kept, so the next call asks again. */
  #getToken(): Promise<string> {
    const { token } = this.#options;
    const got = Promise.resolve().then(() => (typeof token === 'function' ? token() : token));
    got.catch(() => (this.#token = undefined));
    return got;
  }
}

async function parse<T>(response: Response): Promise<T> {
  const text = await response.text().catch(unreachable);
  return text === '' ? (undefined as T) : JSON.parse(text);
}
