import { h } from '../../lib/dom.js';
import { keepDraft } from '../../lib/saved.js';
import { diffView } from '../../text/diff.js';
import { highlight } from '../../text/highlight.js';
import { revealed } from '../../text/plain.js';
import { icon } from '../../ui/icons.js';
import { button } from '../../ui/parts.js';
import { entriesOf, entryView } from '../thread/rules.js';

/** @import { Answer, Parts } from './list.js' */

const SHORT_INPUT = 60;

/** The command in a call's input, if it has one. @param {unknown} input */
export function commandOf(input) {
  return input instanceof Object && 'command' in input && typeof input.command === 'string' ? input.command : undefined;
}

/** A command is shown whole and wrapped, so that no part of it can hide. @param {string} command */
export const commandView = (command) => h('pre.command', h('code', highlight(command, 'sh')));

/** @param {unknown} input */
export function inputView(input) {
  const line = JSON.stringify(input ?? {});
  const text = line.length <= SHORT_INPUT ? line : JSON.stringify(input, null, 2);
  return text !== '{}' && h('pre.output', { tabindex: 0 }, h('code', highlight(text, 'json')));
}

/**
 * A field for an answer's text, which outlives the page.
 * @param {string} name
 * @param {string} label
 */
export const draftField = (name, label) =>
  keepDraft(h('textarea', { rows: 1, placeholder: label, 'aria-label': label, 'data-draft': name }), name);

/**
 * What is to be approved.
 * @param {Api.Approval} approval
 * @param {string} headline
 * @returns {Parts}
 */
function subject({ tool_name: tool, input, diff }, headline) {
  // Another tool's input may hold a command and more besides, so all of it is shown.
  const command = tool === 'bash' && commandOf(input);
  if (command) return { icon: 'command', title: 'Run a command', content: [commandView(command), ...settingViews(input)] };
  if (diff) return { icon: 'edit', title: headline, content: [diffView(diff)] };
  const repeatsInput = headline.startsWith(`${tool} {`);
  return {
    icon: 'tool',
    title: repeatsInput ? `Use ${tool.replace('__', ' · ')}` : headline,
    content: [inputView(input)],
  };
}

/** @param {{text: string, reach: string}} need */
const needView = ({ text, reach }) =>
  h('p.callout', icon('alert'), h('span', 'It needs ', h('strong', revealed(text)), ` (${reach}).`));

/** What else a command's input says, such as its directory, under whichever name. @param {unknown} input */
const settingViews = (input) =>
  Object.entries(input ?? {})
    .filter(([name]) => !['command', 'needs', 'outside_sandbox', 'timeout_seconds'].includes(name))
    .map(([name, value]) => h('p', revealed(`${name}: `), h('code', revealed(JSON.stringify(value)))));

/** @param {Api.Approval} approval @param {Answer} answer @returns {Parts} */
export function approvalParts(approval, answer) {
  const [headline, ...caution] = approval.description.split('\n');
  const { icon: name, title, content } = subject(approval, headline);
  return {
    icon: name,
    title,
    content: [
      approval.intent_summary && h('p.intent', approval.intent_summary),
      ...content,
      caution.length > 0 && h('p.callout', icon('alert'), h('span', revealed(caution.join('\n')))),
      ...entriesOf([], approval.needs).map(needView),
      ...choices(approval, answer),
    ],
  };
}

/** @param {Api.Approval} approval @param {Answer} answer */
function choices(approval, answer) {
  const { id } = approval;
  const note = draftField(id, 'Tell the agent what to do instead');
  /** @param {string} [scope] */
  const allow = (scope) => answer(`approvals/${id}`, { decision: 'allow', remember: Boolean(scope), scope }, 'Allowed');
  const remembered = entriesOf(approval.rules, approval.needs).map((entry) => entryView(entry));
  const deny = () => answer(`approvals/${id}`, { decision: 'deny', message: note.value.trim() }, 'Denied');
  const more = h(
    'div.more',
    { hidden: !note.value },
    h('div.note', note, button('Deny with this note', deny)),
    remembered.length > 0 && [h('p.hint', 'Always allow adds this to the thread:'), h('ul.rules', remembered)],
    h(
      'div.actions',
      remembered.length > 0 && button('Always allow', () => allow('call'), { look: 'small' }),
      approval.edits && button('Allow all edits in the workspace', () => allow('edits'), { look: 'small' }),
      button('Give this thread full access', () => allow('thread'), { look: 'small' }),
    ),
  );
  const toggle = button(
    'More',
    () => {
      more.hidden = !more.hidden;
      toggle.ariaExpanded = String(!more.hidden);
    },
    { look: 'quiet' },
  );
  toggle.ariaExpanded = String(!more.hidden);
  toggle.append(icon('chevron'));
  return [
    h(
      'div.actions.main',
      button('Allow', () => allow(), { icon: 'check', look: 'primary' }),
      button('Deny', deny, { icon: 'cross' }),
      toggle,
    ),
    more,
  ];
}

/** @param {Api.ClientCall} call @returns {Parts} */
export function clientCallParts(call) {
  return {
    icon: 'tool',
    title: `Waiting for ${[call.namespace, call.tool].filter(Boolean).join(' · ')}`,
    content: [
      h('p.intent', 'The program that offers this tool answers it. There is nothing for you to do.'),
      inputView(call.arguments),
    ],
  };
}
