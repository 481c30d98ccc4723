// Shows the view that the address names.

import { currentAddress, noteList, noteVisit, pageTitle, wasVisited } from './lib/address.js';
import { fill, h } from './lib/dom.js';
import { bring, servedBuild } from './lib/modules.js';
import { load, save } from './lib/saved.js';
import { scope, sleep } from './lib/signal.js';
import { ROUTES } from './routes.js';
import { may, me } from './state/me.js';
import { button, emptyState, loading, pageFrame } from './ui/parts.js';
import { notePlace, places, returnTo } from './ui/place.js';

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

/** @param {string} path */
export const routeOf = (path) => ROUTES.find((route) => match(route, path));

/** @param {AbortSignal} until @param {(view: HTMLElement) => void} show */
export function startRouter(until, show) {
  let visit = scope(until);
  /** @type {{path: string, route?: Route} | undefined} */
  let shown;
  /** @param {HashChangeEvent} [change] */
  function go(change) {
    if (LOGIN_LINK.test(location.hash)) return;
    const path = currentAddress().path || ROUTES[0].path;
    const route = routeOf(path);
    if (shown && change) notePlace(shown.path, new URL(change.oldURL).hash);
    if (shown?.route?.nav && change) noteList(shown.path);
    // One comes back with the browser's Back, or from a page that the navigation does not list.
    const isBack = wasVisited() || (shown && !shown.route?.nav);
    const place = isBack ? places.get(path) : undefined;
    const isBare = !wasVisited() && route?.nav && !location.hash.includes('?');
    noteVisit(place && isBare ? place.hash : location.hash);
    shown = { path, route };
    visit.abort();
    const { signal } = (visit = scope(until));
    document.querySelector('dialog')?.close();
    open(signal, route, path, (view) => {
      show(view);
      if (place?.hash === location.hash && view.matches('.page')) returnTo(signal, view, place);
    });
  }
  addEventListener('hashchange', go, { signal: until });
  go();
}

/**
 * @param {AbortSignal} until
 * @param {Route | undefined} route
 * @param {string} path
 * @param {(view: HTMLElement) => void} show
 */
async function open(until, route, path, show) {
  pageTitle.set(route?.title ?? 'Not found');
  if (!route) {
    const nothing = emptyState('search', 'There is no such page', 'The address may have been cut short.');
    return show(pageFrame('Not found', [], nothing));
  }
  if (route.right && !may(route.right)) {
    const refusal = emptyState('key', 'This page is not for this login', `It is logged in as ${me().role}.`);
    return show(pageFrame(route.title, [], refusal));
  }
  if (!views.has(route)) {
    show(loading());
    await bring(route.module).then(
      (module) => views.set(route, module[route.view]),
      (error) => console.warn(error),
    );
  }
  if (until.aborted) return;
  const params = { ...match(route, path), query: currentAddress().query };
  show(views.get(route)?.(until, params) ?? missingView(until, route));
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
