// The files that came with a prompt, and the images that a tool returned.

import { h } from '../../lib/dom.js';
import { plural } from '../../lib/format.js';
import { get } from '../../net/api.js';
import { fetchFile, fileSize, saveFile } from '../../net/files.js';
import { may } from '../../state/me.js';
import { icon } from '../../ui/icons.js';
import { button } from '../../ui/parts.js';
import { thumbnail } from '../../ui/pictures.js';

/** A row is drawn more than once, and one result has all of a call's images. */
const MAX_REMEMBERED = 16;

/** @type {Map<string, Promise<unknown>>} */
const fetched = new Map();

/** @template T @param {string} path @param {(path: string) => Promise<T>} load */
function remembered(path, load) {
  if (!fetched.has(path)) {
    fetched.set(path, load(path));
    fetched.get(path)?.catch(() => fetched.delete(path));
    if (fetched.size > MAX_REMEMBERED) fetched.delete([...fetched.keys()][0]);
  }
  return /** @type {Promise<T>} */ (fetched.get(path));
}

/** @param {string} thread @param {Api.File} file */
function fileView(thread, { id, name, media_type: type, size }) {
  const path = `${thread}/uploads/${encodeURIComponent(id)}`;
  if (type.startsWith('image/')) return thumbnail(name, () => remembered(path, fetchFile));
  const element = button(name, async () => saveFile(await fetchFile(path), name), { icon: 'file', look: 'file-chip' });
  element.append(h('span.hint', fileSize(size)));
  element.title = `Download ${name}`;
  return element;
}

/**
 * What a call gave the model, which only the operator may read.
 * @param {string} id of the thread
 * @param {Api.Item} item
 * @returns {Promise<{content: {text?: string, image_url?: string}[]}>}
 */
export function resultOf(id, { turn_id: turn, metadata }) {
  const { tool_use_id: call = '' } = /** @type {Api.Carried} */ (metadata ?? {});
  const path = ['threads', id, 'turns', turn, 'tool-calls', call, 'result'];
  return remembered(path.map(encodeURIComponent).join('/'), (route) => get(route));
}

/** @param {string} id of the thread @param {Api.Item} item @param {number} n */
async function resultImage(id, item, n) {
  const { content } = await resultOf(id, item);
  const encoded = /^data:[^,]*;base64,(.*)$/s.exec(content.flatMap((part) => part.image_url ?? [])[n] ?? '')?.[1];
  if (!encoded) throw new Error('the image is on another site');
  return new Blob([Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0))]);
}

/** @param {string} id of the thread @param {Api.Item} item */
export function attachedView(id, item) {
  const { files = [], ...facts } = /** @type {Api.Carried} */ (item.metadata ?? {});
  const { image_count: sent = 0, result_images: returned = 0 } = facts;
  if (files.length + sent + returned === 0) return null;
  const thread = `threads/${encodeURIComponent(id)}`;
  const readable = may('administer') ? returned : 0;
  // An image that was sent as a link is not fetched, and only the operator reads results.
  const others = sent - files.filter((file) => file.media_type.startsWith('image/')).length + returned - readable;
  return h(
    'div.carried',
    files.map((file) => fileView(thread, file)),
    Array.from({ length: readable }, (_, n) => thumbnail(`Image ${n + 1}`, () => resultImage(id, item, n))),
    others > 0 && h('p.hint.attached', icon('image'), `${plural(others, 'image')}, not shown`),
  );
}
