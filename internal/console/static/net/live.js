// Data that a view keeps up to date, and that knows when it may not be.

import { Signal, sleep } from '../lib/signal.js';
import { isRefusal } from './api.js';
import { connected, feed, heardAt } from './feed.js';

/** A value whose successor takes longer than this is stale. */
const SLOW_MS = 1500;
const FIRST_DELAY = 500;
const MAX_DELAY = 10_000;

/**
 * @typedef {object} Occasions
 * @property {RegExp | ((event: Api.Event) => boolean)} [on] the feed's events that change the value
 * @property {number} [gap] the least time between loads, in ms
 * @property {number} [every] for a value that changes with no event: how often to load it while the page is in view
 */

/** @template T */
export class Live {
  /** The last that was loaded. A failure leaves it. @type {T | undefined} */
  value;
  /** Why the last load failed. @type {unknown} */
  error;
  /** When the value was last known to be right. */
  asOf = 0;

  #changes = new Signal(null);
  #until;
  #load;
  #gap;
  #every;
  #isBehind = false;
  #delay = FIRST_DELAY;
  #timer = 0;
  /** Ends when another load may begin. @type {Promise<unknown>} */
  #rested = Promise.resolve();
  /** The load that has been asked for, and has not begun. @type {Promise<void> | undefined} */
  #next;

  /**
   * Loads now, on its occasions, whenever events may have been missed, and again after a failure.
   * @param {AbortSignal} until
   * @param {() => Promise<T>} load
   * @param {Occasions} [occasions]
   */
  constructor(until, load, { on, gap = 200, every = 0 } = {}) {
    this.#until = until;
    this.#load = load;
    this.#gap = gap;
    this.#every = every;
    feed.listen(until, (event) => {
      if (!event || (on instanceof RegExp ? on.test(event.event) : on?.(event))) this.reload();
    });
    connected.listen(until, (is) => {
      if (is) return;
      // The feed would have told of a change, for as long as it was heard.
      if (on && !this.stale && !this.#next) this.asOf = Math.max(this.asOf, heardAt);
      this.#fallBehind();
    });
    this.reload();
  }

  /** Says if the value may be out of date. */
  get stale() {
    return this.#isBehind || this.error !== undefined;
  }

  /**
   * Calls watcher now, and after each load or change of `stale`.
   * @param {AbortSignal} until
   * @param {(live: Live<T>) => void} watcher
   */
  watch(until, watcher) {
    this.#changes.watch(until, () => watcher(this));
  }

  /** Ends, and never fails, once a load that began after this call has ended. Loads do not overlap. */
  reload() {
    if (this.#next) return this.#next;
    this.#next = this.#rested.then(() => {
      this.#next = undefined;
      return this.#until.aborted ? undefined : this.#attempt().catch(reportError);
    });
    this.#rested = Promise.all([this.#next, this.#rested.then(() => sleep(this.#gap))]);
    return this.#next;
  }

  #fallBehind() {
    if (this.#isBehind) return;
    this.#isBehind = true;
    this.#changes.set(null);
  }

  async #attempt() {
    const began = Date.now();
    clearTimeout(this.#timer);
    const slow = setTimeout(() => this.#fallBehind(), SLOW_MS);
    try {
      this.value = await this.#load();
      [this.error, this.asOf, this.#delay] = [undefined, began, FIRST_DELAY];
      this.#isBehind = !connected.value;
      if (this.#every) this.#reloadIn(this.#every);
    } catch (error) {
      this.error = error;
      if (!isRefusal(error)) this.#reloadIn(this.#delay);
      this.#delay = Math.min(2 * this.#delay, MAX_DELAY);
    }
    clearTimeout(slow);
    this.#changes.set(null);
  }

  /** A hidden page does not poll, and loads when the feed begins anew on its return. @param {number} ms */
  #reloadIn(ms) {
    this.#timer = setTimeout(() => (this.error || !document.hidden) && this.reload(), ms);
  }
}
