// Styles: css/files.css

import { fill, h } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { inert, saveFile } from '../net/files.js';
import { icon } from './icons.js';
import { button } from './parts.js';

/** @param {Blob} blob @param {string} name @returns {Promise<HTMLImageElement>} */
export async function picture(blob, name) {
  const src = URL.createObjectURL(await inert(blob));
  const image = h('img', { src, alt: name });
  try {
    await image.decode();
    return image;
  } catch {
    throw new Error(`${name} is not an image that can be shown`);
  } finally {
    URL.revokeObjectURL(src);
  }
}

/** @param {Blob} blob @param {string} name */
async function enlarge(blob, name) {
  const close = button('Close', () => dialog.close(), { icon: 'cross', look: 'quiet', iconOnly: true });
  const save = button('Download', () => saveFile(blob, name), { icon: 'down', look: 'quiet' });
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog.enlarged',
    { 'aria-label': name, onclose: () => dialog.remove() },
    h('header', h('span.what', name), save, close),
    await picture(blob, name),
  );
  document.body.appendChild(dialog).showModal();
  close.focus();
}

/** @type {WeakMap<Element, () => unknown>} */
const unseen = new WeakMap();

const sight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    sight.unobserve(target);
    unseen.get(target)?.();
  }
});

/**
 * A picture that is fetched when it comes into view, in a frame whose size does not change. A press enlarges it.
 * @param {string} name
 * @param {() => Promise<Blob>} load
 */
export function thumbnail(name, load) {
  /** @type {Blob | undefined} */
  let shown;
  const element = button(name, open, { icon: 'image', iconOnly: true });
  element.className = 'thumbnail';
  async function open() {
    if (!shown) await show();
    if (shown && element.isConnected) await enlarge(shown, name);
  }
  async function show() {
    try {
      const blob = await load();
      fill(element, await picture(blob, name));
      shown = blob;
      element.ariaLabel = name;
    } catch (error) {
      fill(element, icon('alert'), h('span', explain(error)));
      element.ariaLabel = `${name}: ${explain(error)} Try again`;
    }
  }
  unseen.set(element, show);
  sight.observe(element);
  return element;
}
