// A thread's jobs, and what they write.
// Styles: css/workspace.css

import { arrange, h, refresh } from '../../lib/dom.js';
import { duration } from '../../lib/format.js';
import { scope } from '../../lib/signal.js';
import { change, get } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { Conversation } from '../../state/conversation.js';
import { may } from '../../state/me.js';
import { revealed, terminalText } from '../../text/plain.js';
import { confirmAction } from '../../ui/dialog.js';
import { icon } from '../../ui/icons.js';
import { liveView } from '../../ui/live.js';
import { button, emptyState, timeAgo } from '../../ui/parts.js';
import { threadFrame } from './frame.js';

const MAX_OUTPUT = 200_000;
const POLL_MS = 1000;
const NEAR_END = 20;
const EARLIER = '[… earlier output is not shown]\n';

/** @param {AbortSignal} until @param {{id: string, job: string}} params */
export function jobsView(until, { id, job: chosen }) {
  const conversation = new Conversation(id, until);
  return threadFrame(until, conversation, 'Jobs', (_, jobs) => {
    const list = h('ul.jobs');
    const none = emptyState(
      'command',
      'No jobs',
      'A command that the agent leaves running, such as a server, is a job.',
    );
    /** @type {Map<string, ReturnType<typeof jobView>>} */
    const views = new Map();
    const content = liveView(until, jobs, (all) => {
      const open = chosen || all.at(-1)?.id;
      const elements = [...all].reverse().map((job) => {
        const view = views.get(job.id) ?? jobView(until, `${conversation.path}/jobs/${job.id}`, job, jobs, open);
        views.set(job.id, view);
        return view(job);
      });
      arrange(list, elements);
      return all.length > 0 ? list : none;
    });
    return { elements: [h('div.thread-page', h('div.thread-column', content))] };
  });
}

/** @param {Api.Job} job */
function statusView({ status, exit_code: code, started_at: start, ended_at: end }) {
  const words = { running: 'Running', exited: `Exit ${code}`, stopped: 'Stopped', lost: 'Lost' }[status];
  const look = status === 'running' ? 'in_progress' : code || status === 'lost' ? 'failed' : 'completed';
  const ran = end && h('span', `ran for ${duration(Date.parse(end) - Date.parse(start))}`);
  return [
    h('span', { class: `pill ${look}` }, h('span', { class: `dot ${look}` }), words),
    h('span.meta', h('span', 'Started ', timeAgo(start)), ran),
  ];
}

/**
 * Returns what brings a job's card up to date, and gives it.
 * @param {AbortSignal} until
 * @param {string} path
 * @param {Api.Job} job
 * @param {Live<Api.Job[]>} jobs
 * @param {string} [open] names the job whose output is unfolded at first
 */
function jobView(until, path, { id, command }, jobs, open) {
  const status = h('div.job-status');
  const summary = h('summary.fold', icon('chevron'), 'Output');
  const body = h('div');
  const output = h('details', { open: open === id }, summary, body);
  let reading = scope(until);
  output.addEventListener('toggle', () => {
    reading.abort();
    reading = scope(until);
    if (output.open) body.replaceChildren(outputView(reading.signal, path, jobs));
  });
  async function askToStop() {
    const isStopped = await confirmAction({
      title: 'Stop this job?',
      fields: [h('pre.command', revealed(command))],
      verb: 'Stop the job',
      danger: true,
      action: (key) => change('DELETE', path, {}, key).finally(() => jobs.reload()),
    });
    if (isStopped) summary.focus();
  }
  const stop = button('Stop', askToStop, { icon: 'stop', look: 'small' });
  const element = h('li.panel.job', { 'data-id': id }, h('header', status, stop));
  element.append(h('pre.command', revealed(command)), output);
  return (/** @type {Api.Job} */ job) => {
    refresh(status, statusView(job));
    stop.hidden = job.status !== 'running' || !may('prompt');
    return element;
  };
}

/**
 * Asks only for what is new, while the job runs. The text stands still while it is scrolled up or selected.
 * @param {AbortSignal} until
 * @param {string} path
 * @param {Live<Api.Job[]>} jobs
 */
function outputView(until, path, jobs) {
  const element = h('pre.output', { tabindex: 0, role: 'group', 'aria-label': 'Output' });
  let [text, since, shown] = ['', 0, -1];
  async function load() {
    /** @type {Api.JobOutput} */
    const { output, size = 0, status } = await get(path, { since });
    [text, since] = [text + output, size];
    if (text.length > MAX_OUTPUT) text = EARLIER + text.slice(-MAX_OUTPUT / 2);
    if (status === 'running') setTimeout(() => document.hidden || live.reload(), POLL_MS);
    else jobs.reload();
    return since;
  }
  const live = new Live(until, load, { gap: POLL_MS });
  function draw() {
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END;
    const selection = getSelection();
    const isSelected = selection?.type === 'Range' && element.contains(selection.anchorNode);
    if (shown === since || !element.isConnected || !isAtEnd || isSelected) return;
    element.textContent = terminalText(text) || 'No output so far.';
    element.scrollTop = element.scrollHeight;
    shown = since;
  }
  element.addEventListener('scroll', draw, { passive: true });
  document.addEventListener('selectionchange', draw, { signal: until });
  const view = liveView(until, live, () => element);
  live.watch(until, () => requestAnimationFrame(draw));
  return view;
}
