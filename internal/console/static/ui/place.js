// Where each page was left, so that one who comes back finds it so.

const MAX_PLACES = 50;
/** A page that is still too short after this long has less to show than it had. */
const PATIENCE_MS = 5000;

/** @typedef {{hash: string, top: number, link?: string}} Place */

/** By the path of their address. @type {Map<string, Place>} */
export const places = new Map();

/** Notes the place of the page in view, which is being left. @param {string} path @param {string} hash */
export function notePlace(path, hash) {
  const page = document.querySelector('main > .page');
  if (!page) return;
  const link = page.querySelector('a:focus')?.getAttribute('href') ?? undefined;
  places.delete(path);
  places.set(path, { hash, top: page.scrollTop, link });
  if (places.size > MAX_PLACES) places.delete([...places.keys()][0]);
}

/**
 * Scrolls a page to a place, as its content arrives, and focuses the link that led away. It yields to the user.
 * @param {AbortSignal} until
 * @param {HTMLElement} page
 * @param {Place} place
 */
export function returnTo(until, page, { top, link }) {
  const done = new AbortController();
  const signal = AbortSignal.any([until, done.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const growth = new ResizeObserver(() => {
    const followed = [...page.querySelectorAll('a')].find((a) => a.getAttribute('href') === link);
    page.scrollTop = top;
    if (page.scrollTop < top - 1 || (link && !followed)) return;
    followed?.focus({ preventScroll: true });
    done.abort();
  });
  growth.observe(page.firstElementChild ?? page);
  signal.addEventListener('abort', () => growth.disconnect());
  for (const type of ['wheel', 'pointerdown', 'keydown']) addEventListener(type, () => done.abort(), { signal });
}
