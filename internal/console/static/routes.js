// The pages of the console.

import { may } from './state/me.js';

/** @import { IconName } from './ui/icons.js' */

/**
 * A view is called as `view(until, { ...params, query })`, and stops its work when `until` is aborted.
 * @typedef {object} Route
 * @property {string} path in which `:x` is an id, `:x?` one that may be absent, and `:x*` whatever follows
 * @property {string} title
 * @property {string} module is loaded when the page is first shown
 * @property {string} view is the name that the module exports
 * @property {Api.Right} [right] is what a login needs for it
 * @property {Nav} [nav] lists it in the navigation
 */
/**
 * @typedef {object} Nav
 * @property {IconName} icon
 * @property {string} key goes there after "g". A page with none is about access, and is listed apart.
 * @property {string} [short] is its label on a phone
 */

// prettier-ignore
/** @type {Route[]} */
export const ROUTES = [
  { path: 'inbox', title: 'Inbox', module: 'views/inbox.js', view: 'inboxView', nav: { icon: 'inbox', key: 'i' } },
  { path: 'requests/:id', title: 'Request', module: 'views/requests/page.js', view: 'requestPage' },
  { path: 'threads', title: 'Threads', module: 'views/threads.js', view: 'threadsView',
    nav: { icon: 'threads', key: 't' } },
  { path: 'threads/:id', title: 'Thread', module: 'views/thread/page.js', view: 'threadView' },
  { path: 'threads/:id/changes/:turn?', title: 'Changes', module: 'views/review/page.js', view: 'changesView' },
  { path: 'threads/:id/files/:path*', title: 'Files', module: 'views/thread/files.js', view: 'folderView' },
  { path: 'threads/:id/file/:path*', title: 'File', module: 'views/thread/files.js', view: 'fileView' },
  { path: 'threads/:id/jobs/:job?', title: 'Jobs', module: 'views/thread/jobs.js', view: 'jobsView' },
  { path: 'new', title: 'New thread', module: 'views/new-thread.js', view: 'newThreadView', right: 'create',
    nav: { icon: 'plus', key: 'n', short: 'New' } },
  { path: 'schedules', title: 'Schedules', module: 'views/schedules/list.js', view: 'schedulesView', right: 'change',
    nav: { icon: 'calendar', key: 'c' } },
  { path: 'schedules/new', title: 'New schedule', module: 'views/schedules/form.js', view: 'newScheduleView',
    right: 'change' },
  { path: 'schedules/:id', title: 'Edit a schedule', module: 'views/schedules/form.js', view: 'scheduleView',
    right: 'change' },
  { path: 'usage', title: 'Usage', module: 'views/usage.js', view: 'usageView', nav: { icon: 'usage', key: 'u' } },
  { path: 'settings', title: 'Settings', module: 'views/settings.js', view: 'settingsView',
    nav: { icon: 'settings', key: 's' } },
  { path: 'owners', title: 'Owners', module: 'views/access/owners.js', view: 'ownersView', right: 'administer',
    nav: { icon: 'people', key: '' } },
  { path: 'owners/:id*', title: 'Owner', module: 'views/access/owner.js', view: 'ownerView', right: 'administer' },
  { path: 'tokens', title: 'Tokens', module: 'views/access/tokens.js', view: 'tokensView', right: 'administer',
    nav: { icon: 'key', key: '' } },
  { path: 'audit', title: 'Audit log', module: 'views/access/audit.js', view: 'auditView', right: 'administer',
    nav: { icon: 'log', key: '' } },
];

const listed = () =>
  ROUTES.flatMap(({ path, title, right, nav }) =>
    nav && (!right || may(right)) ? { href: `#/${path}`, title, nav } : [],
  );

/** The pages that the navigation lists for this login. */
export const navPages = () => listed().filter(({ nav }) => nav.key);

/** The pages on who has access. */
export const accessPages = () => listed().filter(({ nav }) => !nav.key);
