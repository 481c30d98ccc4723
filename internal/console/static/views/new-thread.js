import { fill, h } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { keepDraft, load, save, saveDraft } from '../lib/saved.js';
import { change, get, isTransient, newKey } from '../net/api.js';
import { submitPrompt } from '../state/prompt.js';
import { listSummaries } from '../state/summaries.js';
import { icon } from '../ui/icons.js';
import { toastError } from '../ui/notices.js';
import { MODES, POSTURES, field, pageFrame, segments, submitOnEnter, suggesting, threadLink } from '../ui/parts.js';
import { runnerFields } from './runner-fields.js';

/** @import { Choice } from '../ui/parts.js' */

export function newThreadView() {
  const prompt = h('textarea.task', { required: true, placeholder: 'Fix the failing test in…', 'data-focus': true });
  const settings = settingsPanel();
  const problem = h('p.problem', { role: 'alert' });
  const submit = h('button.button.primary', 'Start', icon('send'));
  let key = newKey();

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (!prompt.value.trim()) return;
    submit.disabled = true;
    try {
      /** @type {Api.Thread} */
      const { id } = await change('POST', 'threads', settings.chosen(), key);
      settings.remember();
      // From here the text is the thread's draft, where it stays if its turn is refused.
      saveDraft(id, prompt.value);
      saveDraft('new', '');
      await submitPrompt(id, prompt.value).then(() => saveDraft(id, ''), toastError);
      location.hash = threadLink(id);
    } catch (error) {
      fill(problem, explain(error), isTransient(error) && ' Your draft is kept: try again.');
    }
    submit.disabled = false;
  }
  submitOnEnter(keepDraft(prompt, 'new'), () => submit.click());
  const form = h(
    'form.new-thread',
    { onsubmit, oninput: () => (key = newKey()) },
    field('What should the agent do?', prompt),
    settings.element,
    h('div.start', problem, h('div.actions.end', submit)),
  );
  return pageFrame('New thread', [], form);
}

/** @type {Choice} */
const CONFIGURED = ['', 'Default', 'The posture in the daemon’s config, or Ask if it names none.'];

function settingsPanel() {
  // The posture is not remembered: full access should be chosen each time.
  const last = load('new-thread', { workspace: '', runner: '', model: '' });
  const workspace = workspaceField(last.workspace);
  const runner = runnerFields(last);
  const mode = choiceField('Mode', MODES);
  const posture = choiceField('Permissions', [CONFIGURED, ...POSTURES]);
  return {
    element: h('div.panel.form-grid', workspace.element, runner.elements, mode.element, posture.element),
    chosen: () => ({
      ...runner.settings(),
      workspace: workspace.value() || undefined,
      mode: mode.value(),
      permission_posture: posture.value() || undefined,
    }),
    remember: () => save('new-thread', { workspace: workspace.value(), ...runner.choice() }),
  };
}

/** @param {string} label @param {Choice[]} choices */
function choiceField(label, choices) {
  let [chosen, , explanation] = choices[0];
  const hint = h('p.hint', { 'aria-live': 'polite' }, explanation);
  const control = segments(label, choices, chosen, (value) => {
    chosen = value;
    fill(hint, choices.find(([candidate]) => candidate === value)?.[2]);
  });
  return { element: h('div.field', h('span.label', label), control, hint), value: () => chosen };
}

/** @param {string} last */
function workspaceField(last) {
  const { input, list, suggest } = suggesting('The daemon’s own');
  async function offer() {
    input.placeholder = (await get('workspace/status')).workspace;
    const recent = await listSummaries({ limit: 100 });
    suggest(recent.value.map((thread) => thread.workspace));
  }
  // These are only suggestions, so a failure goes unsaid.
  offer().catch(() => {});
  input.value = last;
  const element = field('Workspace', input, 'A directory on the daemon’s machine.');
  element.classList.add('wide');
  element.append(list);
  return { element, value: () => input.value.trim() };
}
