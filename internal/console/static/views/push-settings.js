// Which notices this browser gets.

import { arrange, fill, h } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { USUAL_CHOICE, choose, obstacle, sendTest, subscribed, turnOff } from '../net/push.js';
import { may } from '../state/me.js';
import { toastError } from '../ui/notices.js';
import { button } from '../ui/parts.js';

/** @import { Child } from '../lib/dom.js' */

/** @param {Child} title @param {Child | Child[]} text @param {Child} control @param {Child} [picture] */
export const setting = (title, text, control, picture) =>
  h('li', picture, h('div', h('strong', title), h('p.hint', text)), control);

/** @type {[Api.PushEvent | 'details', string, string?][]} */
const CHOICES = [
  ['needs_you', 'When an agent needs you'],
  ['completed', 'When a turn has finished'],
  ['failed', 'When a turn has failed'],
  ['details', 'Show details', 'The thread’s title, and the command or answer. A locked screen may show them.'],
];

function testRow() {
  const outcome = h('p.hint', { role: 'status' });
  async function send() {
    fill(outcome, 'Sending…');
    const { accepted, problem } = await sendTest().finally(() => fill(outcome));
    // If the daemon has dropped the subscription for it, this makes another.
    if (!accepted && subscribed.value) await choose(subscribed.value).catch(toastError);
    const refusal = h('span.problem', explain(new Error(problem)));
    fill(outcome, accepted ? 'Sent. If none appears, check the system’s settings for notifications.' : refusal);
  }
  return h('li.trial', button('Send a test notice', send), outcome);
}

/** @param {AbortSignal} until */
export function pushSettings(until) {
  const boxes = CHOICES.map(([value]) => h('input', { type: 'checkbox', value, onchange }));
  const rows = CHOICES.map(([, title, hint], i) =>
    h('li.choice', h('label', h('span', title, hint && h('span.hint', hint)), boxes[i])),
  ).slice(may('approve') ? 0 : 1);
  const state = h('span', { role: 'status' });
  const toggle = button('Turn on', () => (subscribed.value ? turnOff() : choose(USUAL_CHOICE)), { icon: 'bell' });
  const [head, test] = [setting('In this browser', state, toggle), testRow()];
  const list = h('ul.settings.panel');
  let saving = 0;

  async function onchange() {
    const ticked = CHOICES.map(([name]) => name).filter((_, i) => boxes[i].checked);
    saving++;
    const choice = { events: ticked.filter((name) => name !== 'details'), details: ticked.includes('details') };
    await choose(choice).catch(toastError);
    saving--;
    draw();
  }
  function draw() {
    const choice = subscribed.value;
    const off = obstacle() || 'Be told when an agent needs you or is done, even with this page closed.';
    fill(state, choice ? 'On, even with this page closed.' : choice === null ? off : 'Checking…');
    toggle.hidden = choice === undefined || (!choice && obstacle() !== '');
    fill(toggle.lastElementChild ?? toggle, choice ? 'Turn off' : 'Turn on');
    arrange(list, choice ? [head, ...rows, test] : [head]);
    if (!choice || saving) return;
    CHOICES.forEach(([name], i) => {
      boxes[i].checked = name === 'details' ? choice.details : choice.events.includes(name);
    });
  }
  subscribed.watch(until, draw);
  return list;
}
