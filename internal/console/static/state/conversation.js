import { Signal, scope, sleep } from '../lib/signal.js';
import { codeOf, get } from '../net/api.js';
import { Live } from '../net/live.js';
import { follow } from '../net/stream.js';
import { noteEnding } from './inbox.js';
import { Replica } from './replica.js';

/** How many items a thread opens with. */
const FIRST_WINDOW = 120;
/** While the reader is at the end, older rows than these are let go. */
const KEPT_ROWS = 400;
/** Queued turns have no items, yet count in a window of turns. */
const MAX_QUEUE = 64;
/** A stream that is back within this time goes on from its cursor. */
const RESUME_MS = 1000;

/**
 * The end of one thread: a snapshot, with every later event applied once. Whatever
 * needs more than that takes a new snapshot, and follows on from there.
 */
export class Conversation extends Replica {
  /** Why the thread cannot be shown or followed. @type {unknown} */
  error;
  /** The event that was applied, or null after a snapshot or a failure. */
  changes = new Signal(/** @type {Api.Event | null} */ (null));

  #window = FIRST_WINDOW;
  /** The stream is lost. */
  #isCut = false;
  /** @type {AbortController | undefined} */
  #following;

  /** @param {string} id @param {AbortSignal} until */
  constructor(id, until) {
    super();
    this.id = id;
    this.path = `threads/${id}`;
    this.until = until;
    /** Says when the thread may be behind, and tries again. */
    this.live = new Live(until, () => this.#catchUp());
    // A hidden tab gives its connection up, and catches up when it is shown.
    document.addEventListener('visibilitychange', () => (this.thread ? this.#follow() : this.load()), {
      signal: until,
    });
  }

  get activeTurn() {
    return [...this.turns.values()].find((turn) => turn.status === 'in_progress');
  }

  get queuedTurns() {
    return [...this.turns.values()].filter((turn) => turn.status === 'queued');
  }

  async load() {
    await this.#snapshot();
    if (this.error) this.live.reload();
  }

  /** Without a stream, snapshots keep the thread up to date. */
  async #catchUp() {
    if (this.#isCut) await sleep(RESUME_MS);
    if (this.#isCut || this.error) await this.#snapshot();
    if (this.error) throw this.error;
    return true;
  }

  async #snapshot() {
    const { signal } = this.#restart();
    try {
      /** @type {Api.Snapshot} */
      const snapshot = await get(this.path, { turns: this.#window + MAX_QUEUE, items: this.#window });
      if (signal.aborted) return;
      this.reset(snapshot, snapshot.turns.length === this.#window + MAX_QUEUE);
      this.error = undefined;
      this.#follow();
    } catch (error) {
      if (signal.aborted) return;
      this.error = error;
    }
    this.changes.set(null);
  }

  loadEarlier() {
    const items = [...this.rows.values()].filter((row) => 'item' in row).length;
    this.#window = items + Math.max(2 * FIRST_WINDOW, items >> 1);
    return this.load();
  }

  /** Lets the oldest rows go, so that a page left open for days stays small. */
  trim() {
    for (const id of this.rows.keys()) {
      if (this.rows.size <= KEPT_ROWS) return;
      this.rows.delete(id);
      this.hasEarlier = true;
      this.#window = KEPT_ROWS;
    }
  }

  #restart() {
    this.#following?.abort();
    return (this.#following = scope(this.until));
  }

  async #follow() {
    const { signal } = this.#restart();
    if (document.hidden) return;
    try {
      await follow(signal, {
        path: () => `${this.path}/events?since_seq=${this.seq}`,
        event: (event) => this.#receive(event),
        opened: () => (this.#isCut = false),
        heard: () => (this.live.asOf = Date.now()),
        lost: () => {
          this.#isCut = true;
          this.live.reload();
        },
      });
    } catch (error) {
      // The cursor is past the end if the daemon has come back from an older backup.
      if (codeOf(error) === 'invalid_request') return this.load();
      this.error = error;
      this.#isCut = true;
      this.changes.set(null);
      this.live.reload();
    }
  }

  /** @param {Api.Event} event */
  #receive(event) {
    // After a deletion, the failure to load says so.
    if (event.event === 'thread.deleted' || !this.apply(event)) this.load();
    noteEnding(event);
    this.changes.set(event);
  }
}
