// The rules and grants that apply to a thread, by where they come from.

import { h, refresh } from '../../lib/dom.js';
import { change, codeOf, get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { may, me } from '../../state/me.js';
import { revealed } from '../../text/plain.js';
import { entriesOf, entryView } from '../../text/rules.js';
import { confirmAction } from '../../ui/dialog.js';
import { staleNotice } from '../../ui/live.js';
import { announce } from '../../ui/notices.js';
import { button, section } from '../../ui/parts.js';

/** @import { Conversation } from '../../state/conversation.js' */
/** @import { Entry } from '../../text/rules.js' */

const TITLES = { thread: 'This thread', profile: 'Its profile', project: 'Its workspace', config: 'Every thread' };

/** @param {Api.Rule | undefined} a @param {Api.Rule | undefined} b */
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * A patch replaces a whole list, so it names the list that it began from.
 * @param {Api.Thread} thread
 * @param {Entry} entry
 */
function without({ rules = [], granted = {} }, { rule, grant, text }) {
  if (!grant) return { rules: rules.filter((other) => !same(other, rule)), expect: { rules } };
  return { granted: { ...granted, [grant]: granted[grant]?.filter((name) => name !== text) }, expect: { granted } };
}

/** @param {AbortSignal} until @param {Conversation} conversation */
export function rulesSection(until, conversation) {
  const list = h('div.rule-sets', { tabindex: -1 });
  const element = section('Rules', list);
  /** @type {Live<Api.RuleSet[]> | undefined} */
  const all = may('administer')
    ? new Live(until, () => get(`${conversation.path}/rules`), {
        on: ({ event, thread_id: id }) =>
          /^(thread\.updated|turn\.started)$/.test(event) &&
          [conversation.id, conversation.thread?.root_thread_id].includes(id),
      })
    : undefined;

  /** @param {Entry} entry */
  async function remove(entry) {
    if (!conversation.thread) return;
    await change('PATCH', conversation.path, without(conversation.thread, entry)).catch((error) => {
      throw codeOf(error) === 'precondition_failed' ? new Error('the rules have just changed: look again') : error;
    });
    announce(`Removed ${entry.text}`);
    list.focus({ preventScroll: true });
  }

  /** @param {Entry} entry */
  function removeButton(entry) {
    // To remove a restriction is to allow more.
    const action = ['deny', 'ask'].includes(entry.verb)
      ? () =>
          confirmAction({
            title: 'Remove this restriction?',
            fields: [h('ul.rules', entryView(entry))],
            verb: 'Remove it',
            danger: true,
            action: () => remove(entry),
          })
      : () => remove(entry);
    return button(`Remove ${entry.text}`, action, { icon: 'cross', look: 'quiet', iconOnly: true });
  }

  function draw() {
    const { thread } = conversation;
    if (!thread) return;
    const sets = setsOf(thread, all?.value ?? []);
    const isOurs = me().role === 'operator' && !thread.parent_thread_id;
    const views = sets.map((set) => setView(set, isOurs && set.source === 'thread' ? removeButton : () => false));
    const trusted = sets.some(({ source, rules }) => source === 'project' && rules?.some((r) => r.effect === 'allow'));
    const distrust = () => withdrawTrust(thread.workspace).then(() => all?.reload());
    if (trusted) views.push(h('div.rule-set', button('Stop trusting the workspace', distrust, { look: 'small' })));
    const isKnown = all?.value && !all.stale;
    if (views.length === 0) views.push(h('div.hint', isKnown ? 'None: its permissions decide.' : 'None of its own.'));
    refresh(list, views);
  }
  if (all) element.append(staleNotice(until, all));
  all?.watch(until, draw);
  return { element, draw };
}

/**
 * A root's own rules are taken from its settings, which change with each event.
 * @param {Api.Thread} thread
 * @param {Api.RuleSet[]} listed
 * @returns {Api.RuleSet[]}
 */
function setsOf({ rules = [], granted, parent_thread_id: parent }, listed) {
  if (parent) return listed;
  const inherited = listed.find(({ source }) => source === 'profile')?.rules ?? [];
  const own = rules.filter((rule) => !inherited.some((other) => same(other, rule)));
  const others = listed.filter(({ source }) => source !== 'thread');
  return entriesOf(own, granted).length > 0 ? [{ source: 'thread', rules: own, granted }, ...others] : others;
}

/** @param {Api.RuleSet} set @param {(entry: Entry) => HTMLElement | false} control */
const setView = ({ source, name, rules, granted }, control) =>
  h(
    'div.rule-set',
    h('div', h('h3', TITLES[source]), name && h('p.hint', source !== 'profile' && 'Edit them in ', revealed(name))),
    h(
      'ul.rules',
      entriesOf(rules, granted).map((entry) => entryView(entry, control(entry))),
    ),
  );

/** @param {string} dir */
const withdrawTrust = (dir) =>
  confirmAction({
    title: 'Stop trusting this workspace?',
    text:
      `In every thread, the allowed calls, hooks and MCP servers of ${dir} stop applying from the next turn on. ` +
      'Its restrictions still hold. To trust it again, run holdfast trust.',
    verb: 'Stop trusting',
    danger: true,
    action: (key) => change('DELETE', `trust?${new URLSearchParams({ dir })}`, {}, key),
  });
