import { fill, h } from '../lib/dom.js';
import { load, save } from '../lib/saved.js';
import { change, currentLogin, get, loggedOut } from '../net/api.js';
import { feed } from '../net/feed.js';
import { navPages } from '../routes.js';
import { canNotify, notifies } from '../state/inbox.js';
import { icon } from '../ui/icons.js';
import { toast } from '../ui/notices.js';
import { button, errorState, loading, pageFrame, section, segments, timeAgo } from '../ui/parts.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Choice } from '../ui/parts.js' */

export function applyTheme() {
  document.documentElement.dataset.theme = load('theme', 'system');
}

/** @param {{offerOnly?: boolean}} options with offerOnly it shows only while it can turn them on */
export function notificationButton({ offerOnly = false } = {}) {
  const slot = h('span');
  async function toggle() {
    const wanted = !notifies();
    if (wanted && (await Notification.requestPermission()) !== 'granted') {
      throw new Error('the browser blocks notifications from this site');
    }
    save('notify', wanted);
    toast(wanted ? 'You will be notified while this page is open in the background.' : 'Notifications are off.');
    draw();
  }
  function control() {
    if (!offerOnly && !canNotify()) return h('span.hint', isSecureContext ? 'Not in this browser' : 'Needs HTTPS');
    if (!offerOnly) return button(notifies() ? 'Turn off' : 'Turn on', toggle, { icon: 'bell' });
    const canOffer = canNotify() && !notifies() && Notification.permission !== 'denied';
    return canOffer && button('Notify me', toggle, { icon: 'bell', look: 'quiet' });
  }
  const draw = () => fill(slot, control());
  draw();
  return slot;
}

/** @param {Child} title @param {Child[]} text @param {Node} control @param {Node} [picture] */
const setting = (title, text, control, picture) =>
  h('li', picture, h('div', h('strong', title), h('p.hint', text)), control);

/** @type {Choice[]} */
const THEMES = [
  ['system', 'System'],
  ['light', 'Light'],
  ['dark', 'Dark'],
];

/** @param {AbortSignal} until */
export function settingsView(until) {
  const themes = segments('Theme', THEMES, load('theme', 'system'), (theme) => {
    save('theme', theme);
    applyTheme();
  });
  const own = [
    setting('Theme', [], themes),
    setting('Notifications', ['When something needs you.'], notificationButton()),
  ];
  const howToAdd = h('p.hint', 'To add a browser or a phone, run ', h('code', 'holdfast web'), '.');
  const version = h('p.hint.centered');
  get('runtime/info').then(
    (info) => fill(version, `holdfast ${info.version}`),
    () => {},
  );
  return pageFrame(
    'Settings',
    [],
    section('This browser', h('ul.settings.panel', own)),
    section('Logins', loginList(until), howToAdd),
    section('Keyboard', keyList()),
    version,
  );
}

function keyList() {
  const keys = [
    ...navPages().map(({ title, nav }) => [title, 'g', nav.key]),
    ['Search threads', '/'],
    ['Send, or steer', 'Enter'],
    ['Queue a turn', 'Alt+Enter'],
  ];
  const rows = keys.map(([label, ...presses]) =>
    h('div', h('dt', label), h('dd', ...presses.map((press) => h('kbd', press)))),
  );
  return h('dl.keys.panel', rows);
}

/** The first name that fits wins, since each browser also claims to be the ones after it. */
const BROWSERS = [
  ['Edg', 'Edge'],
  ['Firefox|FxiOS', 'Firefox'],
  ['Chrome|CriOS', 'Chrome'],
  ['Safari', 'Safari'],
];
const SYSTEMS = [
  ['iPhone', 'iPhone'],
  ['iPad', 'iPad'],
  ['Android', 'Android'],
  ['Windows', 'Windows'],
  ['Mac OS', 'macOS'],
  ['Linux|CrOS', 'Linux'],
];

/** @param {string} userAgent */
function browserName(userAgent) {
  const names = [BROWSERS, SYSTEMS].flatMap(
    (table) => table.find(([pattern]) => new RegExp(pattern).test(userAgent))?.[1] ?? [],
  );
  return names.join(' on ') || userAgent || 'Unknown browser';
}

/** @param {AbortSignal} until */
function loginList(until) {
  const element = h('div', loading());

  /** @param {Api.Login} login */
  function row(login) {
    const isOwn = login.id === currentLogin().id;
    async function revoke() {
      await change('DELETE', `logins/${login.id}`);
      if (!isOwn) return reload();
      save('login', null);
      loggedOut.set('');
    }
    const used = isOwn ? ['This browser'] : ['Since ', timeAgo(login.created_at), ' · used ', timeAgo(login.used_at)];
    return setting(
      browserName(login.user_agent),
      used,
      button(isOwn ? 'Log out' : 'Revoke', revoke),
      icon(/Mobile/.test(login.user_agent) ? 'phone' : 'screen'),
    );
  }
  /** @returns {Promise<void>} */
  const reload = () =>
    get('logins').then(
      (/** @type {Api.Login[]} */ logins) => fill(element, h('ul.settings.panel', logins.map(row))),
      (error) => fill(element, errorState(error, reload)),
    );
  feed.listen(until, (event) => event === null && reload());
  reload();
  return element;
}
