import { h } from '../../lib/dom.js';
import { get } from '../../net/api.js';
import { may } from '../../state/me.js';
import { stopTurn } from '../../state/prompt.js';
import { revealed } from '../../text/plain.js';
import { moment, plainLimit } from '../../text/waits.js';
import { button } from '../../ui/parts.js';
import { onlooker } from './parts.js';
import { allowance, askForBudget, askForModel } from './wake.js';

/** @import { Desk, Parts } from './card.js' */

/** @param {Api.Limit} limit @param {Desk} desk @returns {Parts} */
export function limitParts({ cause, detail, raise, deadline, thread_id, root_thread_id, turn_id }, desk) {
  const wake = `threads/${thread_id}/turns/${turn_id}/wake`;
  const isQuota = cause === 'provider';
  // A quota may well be spent still, so its card stays.
  const goOn = () => desk.answer(wake, { budget: raise, expect: { kind: cause } }, isQuota ? '' : 'Going on');
  // A child shares its limit with the whole tree.
  async function stop() {
    /** @type {Api.Snapshot | false} */
    const child = thread_id !== root_thread_id && (await get(`threads/${thread_id}`, { turns: 1, items: 1 }));
    await stopTurn(root_thread_id, (child && child.thread.root_turn_id) || turn_id);
    return true;
  }
  const controls = [
    may('change') && [
      button(isQuota ? 'Try now' : 'Go on', goOn, { icon: isQuota ? 'retry' : 'check', look: 'primary' }),
      isQuota && button('Another model…', () => desk.settle(() => askForModel(wake), 'Going on')),
      raise && button('Set the budget…', () => desk.settle(() => askForBudget(wake, raise), 'Going on')),
    ],
    may('prompt') && button('Stop', () => desk.settle(stop, 'Stopped'), { icon: 'stop' }),
  ].flat();
  return {
    icon: 'alert',
    title: isQuota ? 'The quota is spent' : 'Stopped at a limit',
    content: [
      h('p.cause', revealed(plainLimit(detail))),
      raise && h('p.hint', `Going on allows ${allowance(raise)} in all.`),
      isQuota && deadline && h('p.hint', `The turn tries again by itself, by ${moment(deadline)}.`),
      controls.some(Boolean) ? h('div.actions.main.wide', controls) : onlooker(),
    ],
  };
}
