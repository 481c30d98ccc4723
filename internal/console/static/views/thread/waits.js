// What a thread's turn waits for, where no card says so, and the ways to make it go on.

import { h, refresh } from '../../lib/dom.js';
import { change } from '../../net/api.js';
import { may } from '../../state/me.js';
import { revealed } from '../../text/plain.js';
import { describeWait, joined, timeLeft } from '../../text/waits.js';
import { icon } from '../../ui/icons.js';
import { toast } from '../../ui/notices.js';
import { button } from '../../ui/parts.js';
import { askForBudget, askForModel } from '../requests/wake.js';

/** The kinds of wait that a wake ends. The controls are for the first that a turn has. */
const WAKEABLE = ['provider', 'budget', 'signal', 'job', 'timer'];

/** @param {Api.Waiting} wait */
function waitView(wait) {
  const { icon: name, what, when, why } = describeWait(wait);
  return h(
    'div.wait',
    { 'data-kind': wait.kind },
    icon(name),
    h(
      'div',
      h(
        'p',
        h('strong', revealed(what)),
        when && ` ${wait.kind === 'timer' ? '' : '· '}${when}`,
        when && h('span.left', { 'data-until': wait.until }),
      ),
      why && h('p.hint', revealed(why)),
    ),
  );
}

/** @param {Api.Turn} turn @param {Api.Waiting[]} waits */
function controls({ id, thread_id }, waits) {
  const path = `threads/${thread_id}/turns/${id}/wake`;
  const wait = WAKEABLE.flatMap((kind) => waits.filter((other) => other.kind === kind))[0];
  if (!wait) return [];
  const { kind, since, raise } = wait;
  const wake = (/** @type {string} */ done) => () =>
    change('POST', path, { expect: { kind, since } }).then(() => toast(done));
  const look = 'small';
  if (kind === 'provider') {
    return [
      button('Try now', wake('Trying again.'), { icon: 'retry', look }),
      button('Another model…', () => askForModel(path), { look }),
    ];
  }
  if (raise) return [button('Set the budget…', () => askForBudget(path, raise), { look })];
  return [button('Stop waiting', wake('Going on.'), { look })];
}

/** @param {AbortSignal} until */
export function waitsView(until) {
  const lines = h('div.wait-lines', { role: 'status' });
  const actions = h('div.actions');
  const element = h('div.waits', { hidden: true }, lines, actions);
  let drawn = '';

  function tick() {
    for (const left of lines.querySelectorAll('.left')) {
      left.setAttribute('data-left', timeLeft(left.getAttribute('data-until') ?? ''));
    }
  }
  const ticking = setInterval(tick, 1000);
  until.addEventListener('abort', () => clearInterval(ticking));

  /** @param {Api.Turn | undefined} turn @param {Set<string>} carded the requests that have a card */
  function draw(turn, carded) {
    const waits = turn?.waiting_for?.filter(({ request_id = '' }) => !carded.has(request_id)) ?? [];
    const next = JSON.stringify([turn?.id, waits]);
    if (next === drawn) return;
    drawn = next;
    element.hidden = waits.length === 0;
    refresh(lines, joined(waits).map(waitView));
    tick();
    const offered = turn && may('change') ? controls(turn, waits) : [];
    // A button for another wait is another button, which must be seen before it counts.
    for (const control of offered) control.dataset.id = [turn?.id, ...waits.map(({ since }) => since)].join();
    refresh(actions, offered);
  }
  return { element, draw };
}
