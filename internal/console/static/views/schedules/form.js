// Makes a schedule, or changes one.
// Styles: css/records.css

import { fill, h } from '../../lib/dom.js';
import { explain, titleOf } from '../../lib/format.js';
import { dropDrafts, keepDraft, loadDraft } from '../../lib/saved.js';
import { get, sender } from '../../net/api.js';
import { Live } from '../../net/live.js';
import { listSummaries } from '../../state/summaries.js';
import { confirmFullAccess } from '../../ui/dialog.js';
import { liveView } from '../../ui/live.js';
import { toast } from '../../ui/notices.js';
import { busy, field, pageFrame } from '../../ui/parts.js';
import { settingsPanel } from '../thread-settings.js';
import { OWN_ZONE, timesFields } from './times.js';

const OFFERED_THREADS = 50;

export const newScheduleView = () => pageFrame('New schedule', [], scheduleForm());

/** @param {AbortSignal} until @param {{id: string}} params */
export function scheduleView(until, { id }) {
  /** @type {HTMLElement} */
  let form;
  /** @type {Live<Api.Schedule>} */
  const live = new Live(until, () => get(`schedules/${id}`));
  return pageFrame(
    'Edit a schedule',
    [],
    liveView(until, live, (schedule) => (form ??= scheduleForm(schedule))),
  );
}

/** @param {Api.Schedule} [old] */
function scheduleForm(old) {
  const draft = `schedule:${old?.id ?? 'new'}`;
  const prompt = h('textarea.task', { required: true, placeholder: 'Triage the new issues…', 'data-focus': true });
  prompt.value = old?.prompt ?? '';
  const limit = h('input', { type: 'number', min: 0.001, step: 'any', value: old?.budget?.max_cost_usd });
  const times = timesFields(old ?? { cron: '0 9 * * mon-fri', timezone: OWN_ZONE }, draft);
  const target = old ? undefined : targetFields(draft);
  const problem = h('p.problem', { role: 'alert' });
  const submit = h('button.button.primary', old ? 'Save' : 'Make the schedule');
  const send = sender();

  function chosen() {
    const most = limit.value ? Number(limit.value) : undefined;
    const budget = most === old?.budget?.max_cost_usd ? undefined : { ...old?.budget, max_cost_usd: most };
    const all = { prompt: prompt.value, ...times.chosen(), budget, ...target?.chosen() };
    // What was left alone is not sent, so it undoes nobody's change, and moves no tick.
    return Object.fromEntries(Object.entries(all).filter(([name, value]) => value !== Object(old)[name]));
  }
  async function save() {
    await (old ? send('PATCH', `schedules/${old.id}`, chosen()) : send('POST', 'schedules', chosen()));
    target?.remember();
    dropDrafts(form);
    toast(old ? 'The schedule is saved.' : 'The schedule is made.');
    if (form.isConnected) location.hash = '#/schedules';
  }
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const isUnbounded = Object(target?.chosen().settings).permission_posture === 'full_access';
    busy(submit, isUnbounded ? () => confirmFullAccess(save) : save).catch((error) => fill(problem, explain(error)));
  }
  const cost = field('Most that a run may cost', keepDraft(limit, `${draft}:cost`), 'In dollars. Optional.');
  const form = h(
    'form.new-thread',
    { onsubmit, oninput: () => fill(problem) },
    field('What should the agent do each time?', keepDraft(prompt, draft)),
    h('div.panel.form-grid', times.elements, cost, target?.field),
    target?.settings,
    h('div.start', problem, h('div.actions.end', h('a.button', { href: '#/schedules' }, 'Cancel'), submit)),
  );
  return form;
}

/** Chooses between a new thread for each run, with its settings, and one thread for all. @param {string} draft */
function targetFields(draft) {
  const name = `${draft}:thread`;
  const kept = loadDraft(name, { value: '' }).value;
  const fresh = h('option', { value: '' }, 'A new thread each time');
  const held = kept ? h('option', { value: kept }, 'The thread chosen before') : undefined;
  const select = keepDraft(h('select', fresh, held), name);
  const settings = settingsPanel(`${draft}:settings`);
  const showNeeded = () => {
    settings.element.hidden = select.value !== '';
    for (const control of settings.element.querySelectorAll('select')) control.disabled = select.value !== '';
  };
  /** @param {{value: Api.Summary[]}} recent */
  function offer({ value }) {
    for (const thread of value) {
      if (held && thread.id === kept) held.textContent = titleOf(thread);
      else select.append(h('option', { value: thread.id }, titleOf(thread)));
    }
  }
  // Without the list a new thread still works, and saving shows any trouble.
  listSummaries({ limit: OFFERED_THREADS }).then(offer, () => {});
  select.addEventListener('input', showNeeded);
  showNeeded();
  return {
    field: field('Run in', select, 'One thread remembers its earlier runs.'),
    settings: settings.element,
    remember: settings.remember,
    chosen: () => (select.value ? { thread_id: select.value } : { settings: settings.chosen() }),
  };
}
