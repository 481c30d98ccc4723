import { fill, h } from '../lib/dom.js';
import { USUAL_CHOICE, choose, obstacle, subscribed } from '../net/push.js';
import { toast } from '../ui/notices.js';
import { button } from '../ui/parts.js';

async function turnOn() {
  await choose(USUAL_CHOICE);
  toast('You will be notified, even with this page closed.');
}

/** Offers to turn notices on, for as long as they can be. @param {AbortSignal} until */
export function notificationOffer(until) {
  const slot = h('span');
  const offer = button('Notify me', turnOn, { icon: 'bell', look: 'quiet' });
  subscribed.watch(until, (choice) => fill(slot, choice === null && !obstacle() && offer));
  return slot;
}
