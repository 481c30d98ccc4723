// The files of a prompt that is being written. They upload one at a time, also once their page has been left.

import { explain, plural } from '../lib/format.js';
import { loadDraft, saveDraft } from '../lib/saved.js';
import { Signal } from '../lib/signal.js';
import { isTransient } from '../net/api.js';
import { fileSize, upload } from '../net/files.js';

const MAX_FILES = 20;
const MAX_BYTES = 20 << 20;
const MAX_TOTAL = 24 << 20;
/** The daemon keeps an unused upload for a day. */
const LIFETIME = 23 * 3600_000;

export const LIMITS = 'Up to 20 files: images and PDFs of 20 MiB, texts of 4 MiB, and 24 MiB in all';

/**
 * @typedef {object} Attachment
 * @property {string} name
 * @property {number} at
 * @property {Api.File} [stored]
 * @property {string} [problem]
 * @property {boolean} [mayRetry]
 * @property {number} [progress]
 * @property {File} [source] does not outlive the page
 * @property {AbortController} [sending]
 */

/** @param {Attachment} saved @returns {Attachment} */
function restored({ name, at, stored }) {
  if (!stored) return { name, at, problem: 'It had not been uploaded when the page closed. Attach it again.' };
  return Date.now() - at < LIFETIME ? { name, at, stored } : { name, at, problem: 'It has expired. Attach it again.' };
}

export class Attachments {
  /** @type {Map<string, Attachments>} */
  static #all = new Map();

  /** @param {string} draft */
  static of(draft) {
    const found = this.#all.get(draft) ?? new Attachments(`${draft}:files`);
    this.#all.set(draft, found);
    return found;
  }

  changes = new Signal(null);
  /** Names the files that there was no room for. */
  refused = '';

  #draft;
  #uploads = Promise.resolve();

  /** @param {string} draft */
  constructor(draft) {
    this.#draft = draft;
    this.list = loadDraft(draft, /** @type {Attachment[]} */ ([])).map(restored);
  }

  /** Says why these files cannot go in one prompt, if they cannot. */
  get excess() {
    const total = this.list.reduce((sum, { stored }) => sum + (stored?.size ?? 0), 0);
    return total > MAX_TOTAL ? `These files have ${fileSize(total)}, and a prompt takes 24 MiB. Remove some.` : '';
  }

  /** @param {File[]} files */
  pick(files) {
    const room = Math.max(MAX_FILES - this.list.length, 0);
    const left = files.slice(room).map((file) => file.name);
    const names = left.slice(0, 5).join(', ') + (left.length > 5 ? ` and ${plural(left.length - 5, 'other')}` : '');
    this.refused = names && `A prompt takes ${MAX_FILES} files. Not attached: ${names}.`;
    for (const source of files.slice(0, room)) {
      const attachment = { name: source.name || 'file', at: Date.now(), source };
      this.list.push(attachment);
      this.send(attachment);
    }
    this.#changed();
  }

  /** Takes files that the daemon already has. @param {Api.File[]} files */
  add(files) {
    const isNew = (/** @type {Api.File} */ file) => !this.list.some(({ stored }) => stored?.id === file.id);
    this.list.push(...files.filter(isNew).map((stored) => ({ name: stored.name, at: Date.now(), stored })));
    this.#changed();
  }

  /** @param {Attachment} attachment */
  send(attachment) {
    const sending = new AbortController();
    Object.assign(attachment, { sending, progress: 0, problem: undefined, mayRetry: false });
    this.changes.set(null);
    this.#uploads = this.#uploads.then(async () => {
      try {
        attachment.stored = await this.#upload(attachment, sending.signal);
      } catch (error) {
        Object.assign(attachment, { problem: explain(error), mayRetry: isTransient(error) });
      }
      this.#changed();
    });
  }

  /** @param {Attachment} attachment @param {AbortSignal} until */
  async #upload(attachment, until) {
    const { name, source = new Blob() } = attachment;
    if (source.size > MAX_BYTES) throw new Error(`it has ${fileSize(source.size)}, and the limit is 20 MiB`);
    const content = await source.arrayBuffer().catch(() => Promise.reject('it cannot be read, or is a folder'));
    return upload(name, content, until, (share) => {
      attachment.progress = share;
      this.changes.set(null);
    });
  }

  /** The upload itself is left to expire: another draft may have the same file. @param {Attachment[]} some */
  remove(some) {
    for (const attachment of some) attachment.sending?.abort();
    this.list = this.list.filter((attachment) => !some.includes(attachment));
    this.refused = '';
    this.#changed();
  }

  /** Waits for the uploads, and fails rather than leave a file out. */
  async ready() {
    for (let awaited; awaited !== this.#uploads;) await (awaited = this.#uploads);
    const failed = this.list.find((attachment) => !attachment.stored);
    if (failed) throw new Error(`“${failed.name}” is not attached: remove it, or attach it again`);
    if (this.excess) throw new Error(this.excess);
    return [...this.list];
  }

  #changed() {
    saveDraft(
      this.#draft,
      this.list.map(({ name, at, stored }) => ({ name, at, stored })),
    );
    this.changes.set(null);
  }
}
