import { fill, h } from '../lib/dom.js';
import { load, save } from '../lib/saved.js';
import { change, currentLogin, get, loggedOut } from '../net/api.js';
import { Live } from '../net/live.js';
import { forgetSubscription } from '../net/push.js';
import { navPages } from '../routes.js';
import { may, me } from '../state/me.js';
import { confirmAction } from '../ui/dialog.js';
import { icon } from '../ui/icons.js';
import { liveView } from '../ui/live.js';
import { button, pageFrame, section, segments, timeAgo } from '../ui/parts.js';
import { applyTheme } from '../ui/theme.js';
import { pushSettings, setting } from './push-settings.js';

// Styles: css/settings.css

/** @import { Choice } from '../ui/parts.js' */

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
  const howToAdd = h('p.hint', 'To add a browser or a phone, run ', h('code', 'holdfast web'), '.');
  const version = h('p.hint.centered');
  get('runtime/info').then(
    (info) => fill(version, `holdfast ${info.version}`),
    () => {},
  );
  return pageFrame(
    'Settings',
    [],
    section('General', h('ul.settings.panel', setting('Theme', [], themes), accessRow())),
    section('Notices', pushSettings(until)),
    section('Logins', loginList(until), may('administer') && howToAdd),
    section('Keyboard', keyList()),
    version,
  );
}

const COMPOSER_KEYS = [
  ['Send, or steer', 'Enter'],
  ['Queue a turn', 'Alt+Enter'],
];

function keyList() {
  const keys = [
    ...navPages().map(({ title, nav }) => [title, 'g', nav.key]),
    ['Search threads', '/'],
    ...(may('prompt') ? COMPOSER_KEYS : []),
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

/** @param {{role: string, owner?: string, name?: string}} holder */
const describe = ({ role, owner, name }) => `${name ? `${name}, ` : ''}${role} of ${owner ?? 'all owners'}`;

function accessRow() {
  if (may('administer')) {
    return setting('Access', 'Owners, tokens and the audit log.', h('a.button', { href: '#/tokens' }, 'Manage'));
  }
  const { expires_at = '', thread_id } = me();
  const until = new Date(expires_at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  return setting('Access', `${describe(me())}${thread_id ? ', for one thread' : ''}, until ${until}.`, null);
}

/** Asks first only if tokens would end with it. @param {Api.Login} login @param {() => Promise<unknown>} revoke */
async function revokeWithTokens(login, revoke) {
  /** @type {{login_id?: string}[]} */
  const tokens = may('administer') && !login.token ? await get('tokens', { login_id: login.id }) : [];
  if (tokens.length === 0) return revoke();
  const made = tokens.length === 1 ? 'a token, which ends' : `${tokens.length} tokens, which end`;
  const text = `This browser has made ${made} with its login.`;
  return confirmAction({ title: 'End this login?', text, verb: 'End the login', danger: true, action: revoke });
}

/** @param {AbortSignal} until */
function loginList(until) {
  const logins = new Live(until, () => /** @type {Promise<Api.Login[]>} */ (get('logins')));

  /** @param {Api.Login} login */
  function row(login) {
    const isOwn = login.id === currentLogin().id;
    async function revoke() {
      await change('DELETE', `logins/${login.id}`);
      if (!isOwn) return logins.reload().then(() => document.querySelector('main')?.focus({ preventScroll: true }));
      await forgetSubscription();
      save('login', null);
      loggedOut.set('');
    }
    const used = isOwn ? ['This browser'] : ['Added ', timeAgo(login.created_at), ' · used ', timeAgo(login.used_at)];
    return setting(
      browserName(login.user_agent),
      [login.token && may('administer') && `${describe(login.token)} · `, ...used],
      button(isOwn ? 'Log out' : 'Revoke', () => revokeWithTokens(login, revoke)),
      icon(/Mobile/.test(login.user_agent) ? 'phone' : 'screen'),
    );
  }
  return liveView(until, logins, (all) => h('ul.settings.panel', all.map(row)));
}
