import { h } from '../../lib/dom.js';
import { change, isUncertain, send } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { me } from '../../state/me.js';
import { moment } from '../../text/waits.js';
import { confirmAction } from '../../ui/dialog.js';
import { liveView } from '../../ui/live.js';
import { currentPage, pager } from '../../ui/pager.js';
import { button, copyButton, emptyState, field, threadLink } from '../../ui/parts.js';
import { keptRows, narrowedTo } from '../../ui/rows.js';
import { POLL_MS, accessFrame, nameInput, ownerLink } from './frame.js';

/** @import { Page } from '../../net/api.js' */
/** @typedef {(title: string, secret: string, advice: string) => void} Reveal */

const ROLES = [
  ['viewer', 'Viewer: only reads'],
  ['approver', 'Approver: reads, and answers approvals'],
  ['user', 'User: makes and prompts an owner’s threads'],
];

const LIFETIMES = [
  ['3600', '1 hour'],
  ['86400', '1 day'],
  ['604800', '7 days'],
  ['2592000', '30 days'],
];

/** @param {AbortSignal} until @param {{query: URLSearchParams}} params */
export function tokensView(until, { query }) {
  const owner = query.get('owner') ?? '';
  /** @type {Live<Page<Api.Token[]>>} */
  const live = new Live(until, () => currentPage('tokens', { owner }), { every: POLL_MS });
  const secrets = h('div.secrets');
  /** @type {Reveal} */
  const reveal = (...what) => {
    secrets.prepend(secretView(...what));
    secrets.querySelector('h2')?.focus();
  };
  async function mint() {
    const made = await confirmMinting(owner).finally(() => live.reload());
    if (made) reveal(`The token for ${holderOf(made)}`, made.token, 'Copy it now. It is never shown again.');
  }
  const list = h('ul.records.panel');
  const pages = pager();
  const show = keptRows((/** @type {Api.Token} */ token) => ({
    element: tokenRow(token, () => live.reload(), reveal),
  }));
  const none = emptyState(
    'key',
    'No tokens',
    'A token lets a customer use their own threads, or lets staff read and approve those of all owners.',
  );
  return accessFrame(
    'Tokens',
    [button('New token', mint, { icon: 'plus', look: 'primary' })],
    owner && narrowedTo(['Only ', h('strong', owner)], 'Show everyone’s', '#/tokens'),
    secrets,
    liveView(until, live, (found) => {
      show([list, found.value]);
      return [found.value.length > 0 ? list : none, pages.draw(found)];
    }),
  );
}

/** @param {Api.Token} token */
const holderOf = ({ name, owner }) => name || owner || 'staff';

/** A secret is only ever in this element. @type {(...what: Parameters<Reveal>) => HTMLElement} */
function secretView(title, secret, advice) {
  function done() {
    element.remove();
    document.querySelector('main')?.focus();
  }
  const element = h(
    'section.panel.secret',
    h('h2', { tabindex: -1 }, title),
    h(
      'div',
      h('code', secret),
      copyButton('Copy', () => secret),
    ),
    h('div', h('p.hint', advice), button('Done', done, { look: 'small' })),
  );
  return element;
}

/** @param {Api.Token} token @param {() => Promise<void>} reload @param {Reveal} reveal */
function tokenRow(token, reload, reveal) {
  const { id, role, owner, profile, thread_id: only, login_id: maker } = token;
  const holder = holderOf(token);
  const revoke = () =>
    confirmAction({
      title: `Revoke the token for ${holder}?`,
      text: `The ${role} token ${id} stops working, as does each browser that it logged in.`,
      verb: 'Revoke',
      danger: true,
      action: (key) => change('DELETE', `tokens/${id}`, {}, key),
    }).then(reload);
  async function invite() {
    const { code } = await change('POST', 'login-links', { token_id: id });
    const link = `${location.href.split('#')[0]}#/login/${code}`;
    reveal(`A login link for ${holder}`, link, 'It works once, within 5 minutes.');
  }
  return h(
    'li',
    h(
      'div',
      h('strong', token.name || owner || 'Staff', h('span.tag', role)),
      h(
        'div.meta',
        owner ? ownerLink(owner) : h('span', 'All owners'),
        only && h('a', { href: threadLink(only) }, 'one thread'),
        role === 'user' && profile !== 'default' && h('span', `profile ${profile}`),
        h('span', `ends ${moment(token.expires_at)}`),
        maker && h('span', maker === me().login_id ? 'made in this browser' : 'made in another browser'),
        h('span', id),
      ),
    ),
    h(
      'div.actions',
      { role: 'group', 'aria-label': holder },
      role !== 'user' && maker && maker === me().login_id && button('Login link', invite, { look: 'small' }),
      button('Revoke', revoke, { look: 'small' }),
    ),
  );
}

/** @param {string[][]} choices */
const selectOf = (choices) =>
  h(
    'select',
    choices.map(([value, label]) => h('option', { value }, label)),
  );

/** @param {string} given is the owner to begin with */
async function confirmMinting(given) {
  const [role, lifetime] = [selectOf(ROLES), selectOf(LIFETIMES)];
  const [owner, name, profile] = [nameInput({ value: given }), nameInput({}), nameInput({ placeholder: 'default' })];
  const everyone = h('input', { type: 'checkbox' });
  const [ownerField, profileField] = [field('Owner', owner), field('Profile', profile)];
  const staffField = h('label.option', everyone, 'For staff: the threads of all owners');
  const isStaff = () => role.value !== 'user' && everyone.checked;
  function showNeeded() {
    staffField.hidden = role.value === 'user';
    profileField.hidden = role.value !== 'user';
    ownerField.hidden = isStaff();
    owner.required = !isStaff();
  }
  for (const control of [role, everyone]) control.addEventListener('input', showNeeded);
  showNeeded();
  /** @type {(Api.Token & {token: string}) | undefined} */
  let made;
  await confirmAction({
    title: 'New token',
    text: 'It also ends if this browser is logged out. For a lasting one, call the API with the operator’s token.',
    fields: [
      field('Role', role),
      staffField,
      ownerField,
      profileField,
      field('Who holds it', name),
      field('Lasts', lifetime),
    ],
    verb: 'Make the token',
    action: async () => {
      made = await mintOnce({
        role: role.value,
        ...(isStaff() ? { all_owners: true } : { owner: owner.value.trim() }),
        profile: (role.value === 'user' && profile.value.trim()) || undefined,
        name: name.value.trim() || undefined,
        expires_in: Number(lifetime.value),
      });
    },
  });
  return made;
}

/** The daemon keeps no answer that holds a secret, so a repeat would make a second token. @param {object} draft */
async function mintOnce(draft) {
  const init = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(draft) };
  try {
    return await (await send('tokens', { ...init, signal: AbortSignal.timeout(30_000) })).json();
  } catch (error) {
    if (!isUncertain(error)) throw error;
    throw new Error('the answer was lost. If the list has a new token, nobody has its secret: revoke it');
  }
}
