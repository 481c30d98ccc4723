// How each kind of item looks, and the end of a turn.

import { fill, h } from '../../lib/dom.js';
import { cost, duration, sentence, tokenCount } from '../../lib/format.js';
import { isOpen } from '../../state/replica.js';
import { diffStat, diffView } from '../../text/diff.js';
import { markdownView } from '../../text/markdown.js';
import { revealed, terminalText } from '../../text/plain.js';
import { todoList } from '../../text/todos.js';
import { icon } from '../../ui/icons.js';
import { STATES, copyButton, dot, threadLink } from '../../ui/parts.js';
import { commandOf, commandView, inputView } from '../requests/input.js';
import { answersView, questionsOf } from './answers.js';
import { attachedView } from './attached.js';
import { turnChangesLink } from './turn-changes.js';

/** @import { Child } from '../../lib/dom.js' */
/** @import { Row } from '../../state/replica.js' */
/** @import { IconName } from '../../ui/icons.js' */

const LONG_PROMPT = 3000;
const MAX_SUMMARY = 280;
const MAX_OUTPUT = 60_000;
/** A diff of up to this many characters is shown unfolded. */
const SHORT_DIFF = 1500;
/** The prompt with which a signal starts a turn. No person said it. */
const SIGNAL = /^The signal (".*") has come(?:, with no payload\.|\. The next line is its payload, .{1,90}\n(.*))$/;

/** @typedef {{element: HTMLElement, update: (row: Row) => void}} RowView */
/**
 * Fills an element, and returns what brings it up to date.
 * @typedef {(element: HTMLElement, thread: string) => (item: Api.Item) => void} ItemView
 */

/** @param {string} thread @param {Row} row @returns {RowView} */
export function rowView(thread, row) {
  if ('turn' in row) return { element: turnEnd(row.turn), update() {} };
  const element = h('div', { class: `row ${row.item.kind}`, 'data-id': row.item.id });
  const update = (VIEWS[row.item.kind] ?? note)(element, thread);
  return {
    element,
    update(latest) {
      if (!('item' in latest)) return;
      if (element.dataset.status !== latest.item.status) element.dataset.status = latest.item.status;
      update(latest.item);
    },
  };
}

/** @param {string} who */
const spoken = (who) => h('span.spoken', `${who}: `);

/** @type {ItemView} */
const userMessage = (element, thread) => (item) => {
  const { detail } = item;
  const [, signal, payload] = SIGNAL.exec(detail) ?? [];
  if (signal) {
    const line = h('p.aside.signal', icon('bell'), revealed(`The signal ${signal} started this turn.`));
    return fill(element, line, payload && h('pre.output', { tabindex: 0 }, revealed(payload)));
  }
  const bubble = h('div.bubble', detail.slice(0, LONG_PROMPT));
  if (detail.length > LONG_PROMPT) {
    bubble.append(h('button.diff-more', { onclick: () => fill(bubble, detail) }, 'Show all'));
  }
  fill(element, spoken('You'), detail && bubble, attachedView(thread, item));
};

/** @type {ItemView} */
const agentMessage = (element) => {
  const text = markdownView();
  const ending = h('div.ending');
  element.append(spoken('Agent'), text.element, ending);
  return (item) => {
    text.update(item.detail, !isOpen(item));
    element.hidden = Boolean(item.metadata?.superseded);
    // A part must not pass for a whole.
    if (item.status === 'completed') {
      fill(
        ending,
        copyButton('Copy the message', () => item.detail),
      );
    } else if (!isOpen(item)) {
      fill(ending, h('p.cut-off', 'Cut off', item.metadata?.error && ` · ${item.metadata.error}`));
    }
  };
};

/**
 * A line that unfolds. Its body costs nothing until then.
 * @param {(item: Api.Item) => Child[]} line
 * @param {ItemView} body
 * @returns {ItemView}
 */
const folded = (line, body) => (element, thread) => {
  const summary = h('summary');
  const content = h('div.unfolded');
  const details = element.appendChild(h('details', summary, content));
  /** @type {Api.Item | undefined} */
  let latest;
  /** @type {((item: Api.Item) => void) | undefined} */
  let updateBody;
  const drawBody = () => details.open && latest && (updateBody ??= body(content, thread))(latest);
  details.addEventListener('toggle', drawBody);
  return (item) => {
    if (item.status !== latest?.status || item.summary !== latest.summary) {
      fill(summary, line(item), icon('chevron'));
      details.open ||= isWorthUnfolding(item);
      details.nextSibling?.remove();
      element.append(attachedView(thread, item) ?? '');
      // The child has a row of its own.
      const delegated = item.metadata?.tool_name === 'spawn_agent' && !item.metadata.is_error;
      element.hidden = delegated || Boolean(item.metadata?.superseded);
    }
    latest = item;
    drawBody();
  };
};

/** @param {Api.Item} item */
const isWorthUnfolding = ({ metadata: { diff } = {} }) => Boolean(diff && diff.length <= SHORT_DIFF);

const reasoning = folded(
  (item) => [icon('thought'), h('span.what', isOpen(item) ? 'Thinking…' : 'Thought')],
  (content) => {
    const text = markdownView();
    content.append(text.element);
    return (item) => text.update(item.detail, !isOpen(item));
  },
);

/** @type {Map<string | undefined, IconName>} */
const TOOL_ICONS = new Map([
  ['file_change', 'edit'],
  ['command_execution', 'command'],
  ['read', 'file'],
  ['grep', 'search'],
  ['glob', 'search'],
  ['request_user_input', 'question'],
  ['spawn_agent', 'agent'],
  ['wait_agents', 'agent'],
  ['wait', 'clock'],
  ['job', 'command'],
  ['todo', 'check'],
  ['skill', 'thought'],
  ['web_fetch', 'screen'],
]);

/** @param {Api.Item} item */
function callOutcome({ status, metadata = {} }) {
  if (isOpen({ status })) return dot('in_progress');
  if (metadata.exit_code) return h('span.tag.failed', `exit ${metadata.exit_code}`);
  if (status !== 'completed' || metadata.is_error) {
    return h('span.tag.failed', STATES[status === 'completed' ? 'failed' : status]);
  }
  return metadata.diff ? diffStat(metadata.diff) : undefined;
}

/** The start of a call's first question, if it asks any. @param {Api.Item} item */
const asked = (item) => questionsOf(item)[0]?.question.slice(0, MAX_SUMMARY);

/** @param {Api.Item} item */
function callLine(item) {
  const { kind, summary, metadata = {} } = item;
  const command =
    kind === 'command_execution' && commandOf(metadata.edited_input ?? metadata.input)?.slice(0, MAX_SUMMARY);
  const picture = icon(TOOL_ICONS.get(kind) ?? TOOL_ICONS.get(metadata.tool_name) ?? 'tool');
  return [
    picture,
    metadata.check && h('span.tag', 'check'),
    h('span.what', revealed(command || asked(item) || summary)),
    command && summary.startsWith('Run in the background') && h('span.tag', 'job'),
    Boolean(metadata.edited_input) && h('span.tag.edited', 'edited'),
    callOutcome(item),
  ];
}

/** What a call was given, or what stands for that. @param {Api.Item} item */
function callSubject({ kind, metadata: { input, edited_input: edited, diff, todos } = {} }) {
  /** @param {unknown} given */
  function view(given) {
    const command = kind === 'command_execution' && commandOf(given);
    return command ? commandView(command) : inputView(given);
  }
  const done = diff ? diffView(diff, { titled: false }) : todos ? todoList(todos) : view(edited ?? input);
  if (!edited) return [done];
  return [h('p.hint', 'The agent asked for:'), view(input), h('p.hint', 'The approver changed that to:'), done];
}

/** @type {ItemView} */
function callBody(content, thread) {
  const output = h('pre.output', { tabindex: 0 });
  let drawn = '';
  return (item) => {
    const { status, detail, metadata = {} } = item;
    // A result of one line only repeats the diff or the list. More is a hook's word, or a warning.
    const isRepeat = (metadata.diff || metadata.todos) && !metadata.is_error && !detail.trim().includes('\n');
    const isAsking = questionsOf(item).length > 0;
    if (drawn !== status)
      fill(content, isAsking ? answersView(thread, item, asked(item)) : [...callSubject(item), !isRepeat && output]);
    drawn = status;
    const wasAtEnd = status === 'in_progress' && output.scrollHeight - output.scrollTop - output.clientHeight < 20;
    const text = detail || metadata.error || '';
    const cut = text.length > MAX_OUTPUT ? '[… earlier output is not shown]\n' : '';
    output.hidden = !text;
    output.textContent = cut + terminalText(text.slice(-MAX_OUTPUT));
    if (wasAtEnd) output.scrollTop = output.scrollHeight;
  };
}

const call = folded(callLine, callBody);

/** @param {string} cause */
const failure = (cause) => h('p.callout.failed', icon('alert'), sentence(cause));

/** @type {ItemView} */
const note = (element) => (item) => {
  const child = item.metadata?.agent_id;
  const text = item.detail || item.summary;
  if (child) {
    const task = h('span.what', item.summary.replace(/^Agent: /, ''));
    fill(element, h('a.child', { href: threadLink(child) }, icon('agent'), task, dot(item.status)));
  } else if (item.metadata?.todos) {
    fill(element, h('div.unfolded', todoList(item.metadata.todos)));
  } else {
    fill(element, item.kind === 'error' ? failure(text) : h('p.aside', icon('info'), text));
  }
};

/** @type {ItemView} */
const compaction =
  (element) =>
  ({ status, summary, metadata: { messages_before: before, messages_after: after } = {} }) => {
    const done = status === 'completed' && before && `History compacted from ${before} messages to ${after}`;
    fill(
      element,
      h(
        'p.rule',
        icon('compact'),
        done || (isOpen({ status }) ? 'Compacting the history…' : `${summary} · ${STATES[status]}`),
      ),
    );
  };

/** @type {Partial<Record<string, ItemView>>} */
const VIEWS = {
  user_message: userMessage,
  agent_message: agentMessage,
  agent_reasoning: reasoning,
  tool_call: call,
  file_change: call,
  command_execution: call,
  context_compaction: compaction,
};

/** @param {Api.Turn} turn */
function turnEnd(turn) {
  const { id, status, error, duration_ms: ms, tree_totals: totals } = turn;
  const spent = totals && totals.model_calls > 0 ? [tokenCount(totals), cost(totals)] : [];
  const facts = [STATES[status], ms !== undefined && duration(ms), ...spent];
  return h(
    'div.row.turn-end',
    { 'data-id': id, 'data-status': status },
    status === 'failed' && error && failure(error),
    h(
      'div.meta',
      facts.map((fact) => fact && h('span', fact)),
    ),
    turnChangesLink(turn),
  );
}
