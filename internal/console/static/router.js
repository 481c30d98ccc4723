// Shows the view that the address names.

import { currentAddress, pageTitle } from './lib/address.js';
import { fill, h } from './lib/dom.js';
import { bring, servedBuild } from './lib/modules.js';
import { load, save } from './lib/saved.js';
import { scope, sleep } from './lib/signal.js';
import { ROUTES } from './routes.js';
import { button, emptyState, loading, pageFrame } from './ui/parts.js';

/** @import { Route } from './routes.js' */
/** @typedef {(until: AbortSignal, params: object) => HTMLElement} View */

export const LOGIN_LINK = /^#\/login\/(.*)$/;

const PROBE_MS = 1500;
/** A page that fails again this soon after it loaded itself anew would only go on doing so. */
const RELOAD_GAP = 10_000;

/** The views that have loaded, which are shown with no wait. @type {Map<Route, View>} */
const views = new Map();

/**
 * An id has only the characters that the daemon allows, so no link can aim a view's calls at another route.
 * @param {Route} route
 * @param {string} path
 */
function match(route, path) {
  const pattern = route.path
    .replace(/\/:(\w+)\*/, '(?:/(?<$1>.*))?')
    .replace(/\/:(\w+)\?/g, '(?:/(?<$1>[\\w-]+))?')
    .replace(/\/:(\w+)/g, '/(?<$1>[\\w-]+)');
  const found = new RegExp(`^${pattern}/?$`).exec(path);
  if (!found) return undefined;
  try {
    return Object.fromEntries(Object.entries(found.groups ?? {}).map(([k, v]) => [k, decodeURIComponent(v ?? '')]));
  } catch {
    return undefined;
  }
}

/** @param {AbortSignal} until @param {(view: HTMLElement) => void} show */
export function startRouter(until, show) {
  let visit = scope(until);
  const go = () => {
    if (LOGIN_LINK.test(location.hash)) return;
    visit.abort();
    visit = scope(until);
    document.querySelector('dialog')?.close();
    open(visit.signal, show);
  };
  addEventListener('hashchange', go, { signal: until });
  go();
}

/** @param {AbortSignal} until @param {(view: HTMLElement) => void} show */
async function open(until, show) {
  const { path, query } = currentAddress();
  const route = path ? ROUTES.find((candidate) => match(candidate, path)) : ROUTES[0];
  pageTitle.set(route?.title ?? 'Not found');
  if (!route) {
    const nothing = emptyState('search', 'There is no such page', 'The address may have been cut short.');
    return show(pageFrame('Not found', [], nothing));
  }
  if (!views.has(route)) {
    show(loading());
    await bring(route.module).then(
      (module) => views.set(route, module[route.view]),
      (error) => console.warn(error),
    );
  }
  if (until.aborted) return;
  show(views.get(route)?.(until, { ...match(route, path), query }) ?? missingView(until, route));
}

/**
 * Stands in for a view that could not be loaded, and loads the page anew once the daemon answers. Drafts are kept.
 * @param {AbortSignal} until
 * @param {Route} route
 */
function missingView(until, route) {
  const cause = h('span', { role: 'status' }, 'Checking why…');
  const reload = button('Reload', () => location.reload(), { icon: 'retry' });
  async function recover() {
    let served;
    while ((served = await servedBuild()) === 'unreachable' && !until.aborted) {
      fill(cause, 'The daemon cannot be reached. This page opens as soon as it can.');
      await sleep(PROBE_MS);
    }
    if (until.aborted) return;
    fill(
      cause,
      served === 'other' ? 'holdfast was upgraded after this page loaded.' : 'One of its files did not load.',
    );
    if (Date.now() - load('reloaded', 0) < RELOAD_GAP) return;
    save('reloaded', Date.now());
    location.reload();
  }
  recover();
  return pageFrame(route.title, [], emptyState('alert', 'This page could not be loaded', cause, reload));
}
