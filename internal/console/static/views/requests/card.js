// One request, from when it is shown until it has ended. Its end never changes its size.

import { fill, h, uniqueID } from '../../lib/dom.js';
import { explain, titleOf } from '../../lib/format.js';
import { dropDrafts } from '../../lib/saved.js';
import { ApiError, isUncertain, sender } from '../../net/api.js';
import { describeEnding } from '../../state/inbox.js';
import { summaryOf } from '../../state/summaries.js';
import { revealed } from '../../text/plain.js';
import { moment } from '../../text/waits.js';
import { icon } from '../../ui/icons.js';
import { button, threadLink, timeAgo } from '../../ui/parts.js';
import { approvalParts, clientCallParts } from './approval.js';
import { limitParts } from './limit.js';
import { questionParts } from './question.js';

/** @import { Child } from '../../lib/dom.js' */
/** @import { IconName } from '../../ui/icons.js' */

/** @typedef {{icon: IconName, title: string, content: Child[]}} Parts */
/** @typedef {Pick<Card, 'answer' | 'settle' | 'trying'>} Desk is what a card's controls act through */
/** @typedef {{path: string, body: {decision?: 'allow' | 'deny'}, done: string}} Answer */

/** @param {Api.Request} request @param {Desk} desk @returns {Parts} */
function partsOf(request, desk) {
  if (request.kind === 'approval') return approvalParts(request, desk);
  if (request.kind === 'limit') return limitParts(request, desk);
  return request.kind === 'user_input' ? questionParts(request, desk) : clientCallParts(request);
}

/**
 * Says who asks, when, and where the call would act.
 * @param {Api.Request} request
 * @param {string} [within] the thread in view, which needs no link
 */
function factsView(request, within) {
  const ids = new Set(within ? [request.thread_id] : [request.root_thread_id, request.thread_id]);
  ids.delete(within ?? '');
  const links = [...ids].map((id) => {
    const link = h('a', { href: threadLink(id) }, '…');
    summaryOf(id).then((summary) => fill(link, id !== request.root_thread_id && icon('agent'), titleOf(summary)));
    return link;
  });
  const place = h('p.place', '\u00a0');
  summaryOf(request.thread_id).then((summary) => {
    const where = summary?.workspace ? ['In ', h('code', revealed(summary.workspace))] : 'No workspace';
    const whose = summary?.owner && [' · for ', h('strong', revealed(summary.owner))];
    fill(place, summary ? where : 'Its workspace could not be read', whose);
  });
  const deadline = request.kind !== 'limit' && request.deadline;
  return [
    h('div.meta', links, timeAgo(request.created_at), deadline && h('span', `times out ${moment(deadline)}`)),
    place,
  ];
}

export class Card {
  /** @type {'open' | 'answered' | 'overtaken'} */
  state = 'open';
  /** Its end says what became of something that the person did. */
  isNews = false;
  #isGone = false;
  #send = sender();
  /** Ends the attempts at the answer that is on its way. @type {AbortController | undefined} */
  #sending;
  /** The answers of which nothing was heard, and which may have arrived. @type {Answer[]} */
  #unheard = [];
  #outcome = h('div.outcome', { role: 'status' });
  #request;
  #list;

  /**
   * @param {Api.Request} request
   * @param {{within?: string, ended: (card: Card) => void, dismiss: (card: Card) => void}} list
   */
  constructor(request, list) {
    this.#request = request;
    this.#list = list;
    const parts = partsOf(request, this);
    const heading = h('h2', { id: uniqueID() }, revealed(parts.title));
    this.element = h(
      'article',
      { class: `request ${request.kind}`, tabindex: -1, 'aria-labelledby': heading.id, 'data-request': request.id },
      h('header', h('span.request-icon', icon(parts.icon)), h('div', heading, factsView(request, list.within))),
      parts.content,
      this.#outcome,
    );
  }

  get hasDraft() {
    return [...this.element.querySelectorAll('textarea')].some((field) => field.value.trim());
  }

  /** The daemon no longer lists the request. */
  noteGone() {
    this.#isGone = true;
    if (this.state !== 'open' || this.#sending) return;
    const last = this.#unheard.at(-1);
    // Under its old key, a repeat learns whether ours was the answer that applied. A second wake would be a new one.
    if (last && this.#request.kind !== 'limit') this.answer(last.path, last.body, last.done);
    else this.#overtaken();
  }

  /**
   * Sends an answer in place of any that is still on its way, and says `done` once it is in.
   * @param {string} path
   * @param {object} body
   * @param {string} done is empty if the request may stay open
   */
  async answer(path, body, done) {
    if (this.state !== 'open') return;
    this.#sending?.abort();
    const { signal } = (this.#sending = new AbortController());
    /** @type {Answer} */
    const answer = { path, body, done };
    this.#unheard.push(answer);
    try {
      await this.#send('POST', path, body, signal);
      if (done || this.#isGone) this.#answered(done || 'Going on');
      else fill(this.#outcome, h('p.hint', 'Tried again. This card goes if that has worked.'));
      this.#unheard = [];
    } catch (error) {
      if (signal.aborted) return;
      if (!isUncertain(error)) this.#unheard.pop();
      if (error instanceof ApiError && error.status === 404) this.#overtaken(error.decision, answer);
      else if (this.#isGone) this.#overtaken();
      else this.#complain(error, isUncertain(error) ? ' Your answer may not have arrived: try again.' : '');
    }
    if (!signal.aborted) this.#sending = undefined;
  }

  /**
   * Ends the request by other means than an answer.
   * @param {() => Promise<boolean>} action reports whether it was done
   * @param {string} done
   */
  async settle(action, done) {
    this.#sending?.abort();
    this.#sending = new AbortController();
    if (await this.trying(action)) this.#answered(done);
    this.#sending = undefined;
    if (this.#isGone) this.noteGone();
  }

  /** Shows an action's failure on the card. @param {() => unknown} action */
  async trying(action) {
    try {
      return await action();
    } catch (error) {
      return this.#complain(error);
    }
  }

  /** @param {unknown} error */
  #complain(error, advice = '') {
    if (this.state === 'open') fill(this.#outcome, h('p.problem', explain(error), advice));
    this.#outcome.scrollIntoView({ block: 'nearest' });
  }

  /** @param {string} done */
  #answered(done) {
    dropDrafts(this.element);
    this.#end('answered', h('p', icon(done === 'Denied' ? 'cross' : 'check'), done));
  }

  /** @param {'allow' | 'deny'} [decision] @param {Answer} [refused] */
  #overtaken(decision, refused) {
    const earlier = this.#unheard.map(({ body }) => body.decision ?? 'answer');
    const mine = decision && earlier.includes(decision) ? decision : earlier.at(-1);
    let words = describeEnding(this.#request.id, decision, mine);
    if (this.#request.kind === 'limit') words = 'This no longer holds the turn.';
    if (this.#request.kind === 'tool_call') words = 'The tool’s call has ended.';
    const isTooLate = refused && decision && mine === decision && refused.body.decision !== decision;
    if (isTooLate && /^This was/.test(words)) {
      words = `Too late: your earlier ${decision === 'allow' ? 'Allow' : 'Deny'} had already arrived.`;
    }
    this.isNews = Boolean(refused || mine);
    this.#end(
      'overtaken',
      h('p', words, this.hasDraft && ' What you typed is kept above.'),
      button('Dismiss', () => this.#list.dismiss(this), { look: 'small' }),
    );
  }

  /** @param {'answered' | 'overtaken'} state @param {Child[]} notice */
  #end(state, ...notice) {
    if (this.state !== 'open') return;
    this.state = state;
    if (this.element.contains(document.activeElement) && !(document.activeElement instanceof HTMLTextAreaElement)) {
      this.element.focus({ preventScroll: true });
    }
    this.element.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
    this.element.classList.add('ended', state);
    for (const control of this.element.querySelectorAll('button, input, select')) control.setAttribute('disabled', '');
    for (const field of this.element.querySelectorAll('textarea')) field.readOnly = true;
    fill(this.#outcome, notice);
    this.#list.ended(this);
  }
}
