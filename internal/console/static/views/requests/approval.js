import { fill, h } from '../../lib/dom.js';
import { loadDraft, saveDraft } from '../../lib/saved.js';
import { may, me } from '../../state/me.js';
import { summaryOf } from '../../state/summaries.js';
import { diffView } from '../../text/diff.js';
import { revealed } from '../../text/plain.js';
import { entriesOf, entryView } from '../../text/rules.js';
import { confirmFullAccess } from '../../ui/dialog.js';
import { icon } from '../../ui/icons.js';
import { button } from '../../ui/parts.js';
import { commandOf, commandView, exactInput, hasLongNumber, inputEditor, inputView } from './input.js';
import { draftField, onlooker } from './parts.js';

/** @import { Entry } from '../../text/rules.js' */
/** @import { Desk, Parts } from './card.js' */

/** The daemon keeps this many characters of what the model said. */
const MAX_INTENT = 2000;

/**
 * What is to be approved.
 * @param {Api.Approval} approval
 * @returns {Parts}
 */
function subject({ tool_name: tool, input, diff, description }) {
  const [headline] = description.split('\n');
  // Another tool's input may hold a command and more besides, so all of it is shown.
  const command = tool === 'bash' && commandOf(input);
  if (command)
    return { icon: 'command', title: 'Run a command', content: [commandView(command), ...settingViews(input)] };
  if (diff) return { icon: 'edit', title: headline, content: [diffView(diff)] };
  const repeatsInput = headline.startsWith(`${tool} {`);
  return {
    icon: 'tool',
    title: repeatsInput ? `Use ${tool.replace('__', ' · ')}` : headline,
    content: [inputView(input)],
  };
}

/** @param {Entry} need */
const needView = ({ text, reach }) =>
  h('p.callout', icon('alert'), h('span', 'It needs ', h('strong', revealed(text)), ` (${reach}).`));

/** What else a command's input says, such as its directory, under whichever name. @param {unknown} input */
const settingViews = (input) =>
  Object.entries(input ?? {})
    .filter(([name]) => !['command', 'needs', 'outside_sandbox', 'timeout_seconds'].includes(name))
    .map(([name, value]) => h('p', revealed(`${name}: `), h('code', revealed(JSON.stringify(value)))));

/** @param {Api.Approval} approval @param {Desk} desk @returns {Parts} */
export function approvalParts(approval, desk) {
  const { intent_summary: intent } = approval;
  const caution = approval.description.split('\n').slice(1).join('\n');
  const { icon: name, title, content } = subject(approval);
  const call = h('div.call', content);
  if (hasLongNumber(approval.input)) {
    exactInput(approval).then(
      (input) => fill(call, subject({ ...approval, input }).content),
      () => call.prepend(h('p.callout', icon('alert'), 'A long number in this call is shown rounded.')),
    );
  }
  return {
    icon: name,
    title,
    content: [
      intent && h('p.intent', intent, [...intent].length >= MAX_INTENT && h('span.hint', ' The thread has the rest.')),
      call,
      caution && h('p.callout', icon('alert'), h('span', revealed(caution))),
      ...entriesOf([], approval.needs).map(needView),
      ...(may('approve') ? choices(approval, desk, call) : [onlooker()]),
    ],
  };
}

/** @param {Api.Approval} approval @param {Desk} desk @param {HTMLElement} call is what an editor replaces */
function choices(approval, desk, call) {
  const note = draftField(approval.id, 'A note for the agent');
  /** @param {'allow' | 'deny'} decision @param {object} [more] */
  const decide = (decision, more) =>
    desk.answer(
      `approvals/${approval.id}`,
      { decision, message: note.value.trim() || undefined, ...more },
      decision === 'allow' ? 'Allowed' : 'Denied',
    );
  const deny = () => decide('deny');
  const lasting = h(
    'div.lasting',
    me().role === 'operator' && lastingChoices(approval, (more) => decide('allow', more)),
  );
  const more = h(
    'div.more',
    { hidden: !note.value },
    h('div.note', note, button('Deny with this note', deny)),
    h('p.hint', 'The agent gets the note with your answer, whichever that is.'),
    lasting,
  );
  const toggle = button('More', () => showMore(more.hidden), { look: 'quiet toggle' });
  /** A note that will be sent stays in view. @param {boolean} wanted */
  function showMore(wanted) {
    more.hidden = !wanted && !note.value.trim();
    toggle.ariaExpanded = String(!more.hidden);
  }
  showMore(false);
  toggle.append(icon('chevron'));

  const allow = button('Allow', () => decide('allow'), { icon: 'check', look: 'primary' });
  const edit = editing(approval, desk, [call, allow, lasting], (input) => decide('allow', { input }));
  const actions = h('div.actions.main', allow, edit.allow, button('Deny', deny, { icon: 'cross' }), edit.open, toggle);
  return [edit.element, actions, more];
}

/**
 * Each way to stop being asked, below the rules that it would store.
 * @param {Api.Approval} approval
 * @param {(more: object) => unknown} allow
 */
function lastingChoices({ rules, needs, edits }, allow) {
  /** @param {string} label @param {string} scope @param {Entry[]} entries */
  const choice = (label, scope, entries) =>
    entries.length > 0 &&
    h(
      'div.lasting-choice',
      h(
        'ul.rules',
        entries.map((entry) => entryView(entry)),
      ),
      button(label, () => allow({ remember: true, scope }), { look: 'small' }),
    );
  const grantAll = async () => (await confirmFullAccess(() => {})) && allow({ remember: true, scope: 'thread' });
  return [
    h('h3.eyebrow', 'Allow, and add to the thread'),
    choice('Always allow', 'call', entriesOf(rules, needs)),
    edits &&
      choice('Allow all edits in the workspace', 'edits', entriesOf([{ effect: 'allow', path: '**', tool: 'edits' }])),
    h(
      'div.lasting-choice',
      h('p.hint', 'No more questions about edits, commands or tools.'),
      button('Give this thread full access', grantAll, { look: 'small' }),
    ),
  ];
}

/**
 * @param {Api.Approval} approval
 * @param {Desk} desk
 * @param {HTMLElement[]} replaced are about the call as the model made it, and are hidden while it is edited
 * @param {(input: object) => unknown} send
 */
function editing(approval, desk, replaced, send) {
  const draftName = `${approval.id}:edit`;
  const element = h('div.editing', { hidden: true });
  /** @type {ReturnType<typeof inputEditor> | undefined} */
  let editor;
  const allow = button('Allow as edited', () => desk.trying(() => editor && send(editor.value())), { look: 'primary' });
  const open = button('Edit the call', () => begin().then(() => element.querySelector('textarea')?.focus()), {
    icon: 'edit',
    look: 'quiet edit',
    iconOnly: true,
  });
  const isEditable = approval.input instanceof Object && Object.keys(approval.input).length > 0;
  let isOffered = isEditable && !Array.isArray(approval.input);

  function show() {
    for (const part of replaced) part.hidden = Boolean(editor);
    element.hidden = allow.hidden = !editor;
    open.hidden = !isOffered || Boolean(editor);
  }
  async function begin() {
    editor = inputEditor(Object(await exactInput(approval)), draftName);
    const hint = h('p.hint', 'The edited call is checked again, and the agent is told of the change.');
    fill(element, editor.element, h('div.editing-end', hint, button('Discard the edit', end, { look: 'small' })));
    show();
  }
  function end() {
    editor = undefined;
    saveDraft(draftName, '');
    fill(element);
    show();
    open.focus();
  }
  show();
  if (loadDraft(draftName, []).length > 0) desk.trying(begin);
  // An external agent's call can only be allowed or denied.
  summaryOf(approval.root_thread_id).then((summary) => {
    isOffered &&= !summary?.agent;
    show();
  });
  return { element, allow, open };
}

/** @param {Api.ClientCall} call @returns {Parts} */
export function clientCallParts(call) {
  return {
    icon: 'tool',
    title: `Waiting for ${[call.namespace, call.tool].filter(Boolean).join(' · ')}`,
    content: [
      inputView(call.arguments),
      h('p.onlooker', 'The program that offers this tool answers it. There is nothing for you to do.'),
    ],
  };
}
