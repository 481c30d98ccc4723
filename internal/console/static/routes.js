// The pages of the console.

/** @import { IconName } from './ui/icons.js' */

/**
 * A view is called as `view(until, { ...params, query })`, and stops its work when `until` is aborted.
 * @typedef {object} Route
 * @property {string} path in which `:x` is an id, `:x?` one that may be absent, and `:x*` whatever follows
 * @property {string} title
 * @property {string} module is loaded when the page is first shown
 * @property {string} view is the name that the module exports
 * @property {{icon: IconName, key: string}} [nav] lists it in the navigation, with the key that follows "g"
 */

// prettier-ignore
/** @type {Route[]} */
export const ROUTES = [
  { path: 'inbox', title: 'Inbox', module: 'views/inbox.js', view: 'inboxView', nav: { icon: 'inbox', key: 'i' } },
  { path: 'threads', title: 'Threads', module: 'views/threads.js', view: 'threadsView',
    nav: { icon: 'threads', key: 't' } },
  { path: 'threads/:id', title: 'Thread', module: 'views/thread/route.js', view: 'threadRoute' },
  { path: 'new', title: 'New thread', module: 'views/new-thread.js', view: 'newThreadView',
    nav: { icon: 'plus', key: 'n' } },
  { path: 'usage', title: 'Usage', module: 'views/usage.js', view: 'usageView', nav: { icon: 'usage', key: 'u' } },
  { path: 'settings', title: 'Settings', module: 'views/settings.js', view: 'settingsView',
    nav: { icon: 'settings', key: 's' } },
];

/** The pages that the navigation lists. */
export const navPages = () => ROUTES.flatMap(({ path, title, nav }) => (nav ? { href: `#/${path}`, title, nav } : []));
