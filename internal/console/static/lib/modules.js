// Loads the modules that did not come with the page.

/** The directory of this page's build. The daemon serves no other build's files from it. */
const BUILD = new URL('..', import.meta.url);

/** What each module needs, if it has not been asked for yet. @type {Map<string, string[]>} */
const unasked = new Map(Object.entries(JSON.parse(document.getElementById('needs')?.textContent ?? '{}')));

/** @type {Map<string, Promise<unknown>>} */
const styled = new Map();

/**
 * Asks for a file and all that it needs, at once, and settles when their styles apply.
 * @param {string} name
 * @returns {Promise<unknown> | undefined}
 */
function ask(name) {
  const { href } = new URL(name, BUILD);
  const needs = unasked.get(name);
  const sheet = document.querySelector(`link[data-later="${name}"]:not([href])`);
  if (needs) {
    unasked.delete(name);
    document.head.append(Object.assign(document.createElement('link'), { rel: 'modulepreload', href }));
    styled.set(name, Promise.all(needs.map(ask)));
  } else if (sheet) {
    styled.set(name, new Promise((onload, onerror) => Object.assign(sheet, { onload, onerror, href })));
  }
  return styled.get(name);
}

/**
 * Loads a module with its styles. A browser remembers a failure until the page is loaded again.
 * @template T
 * @param {string} name such as 'views/usage.js'
 * @returns {Promise<T>}
 */
export async function bring(name) {
  const [, module] = await Promise.all([ask(name), import(new URL(name, BUILD).href)]);
  return module;
}

/** Asks the daemon which build it serves. @returns {Promise<'same' | 'other' | 'unreachable'>} */
export async function servedBuild() {
  const answer = await fetch('./', { cache: 'no-store', signal: AbortSignal.timeout(10_000) }).catch(() => undefined);
  const page = answer?.ok && (await answer.text().catch(() => ''));
  if (!page) return 'unreachable';
  return page.includes(BUILD.pathname.split('/').slice(-3).join('/')) ? 'same' : 'other';
}
