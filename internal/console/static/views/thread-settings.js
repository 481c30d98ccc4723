// The settings of a thread that is yet to be made.

import { fill, h } from '../lib/dom.js';
import { dropDrafts, keepDraft, load, loadDraft, save, saveDraft } from '../lib/saved.js';
import { get } from '../net/api.js';
import { listSummaries } from '../state/summaries.js';
import { MODES, POSTURES, field, segments, suggesting } from '../ui/parts.js';
import { runnerFields } from './runner-fields.js';

/** @import { Choice } from '../ui/parts.js' */

/** @type {Choice} */
const CONFIGURED = ['', 'Default', 'As the daemon’s config says, or else Ask.'];

/** @param {string} draft names what is chosen, until `remember` says that it has been used */
export function settingsPanel(draft) {
  // The posture is not remembered: full access should be chosen each time.
  const last = load('new-thread', { workspace: '', runner: '', model: '' });
  const workspace = workspaceField(last.workspace, `${draft}:workspace`);
  const worktree = keepDraft(h('input', { type: 'checkbox' }), `${draft}:worktree`);
  const runner = runnerFields(loadDraft(`${draft}:runner`, last));
  const mode = choiceField('Mode', MODES, `${draft}:mode`);
  const posture = choiceField('Permissions', [CONFIGURED, ...POSTURES], `${draft}:posture`);
  const ownCheckout = h(
    'label.option.wide',
    worktree,
    h(
      'span',
      h('strong', 'Work in a worktree'),
      h('small', 'It gets its own checkout of this git repository. Yours is untouched until you take the result.'),
    ),
  );
  for (const part of runner.elements) {
    for (const type of ['input', 'change']) {
      part.addEventListener(type, () => saveDraft(`${draft}:runner`, runner.choice()));
    }
  }
  const fields = [workspace.element, ownCheckout, ...runner.elements, mode.element, posture.element];
  const element = h('div.panel.form-grid', fields);
  return {
    element,
    chosen: () => ({
      ...runner.settings(),
      workspace: workspace.value() || undefined,
      worktree: worktree.checked || undefined,
      mode: mode.value(),
      permission_posture: posture.value() || undefined,
    }),
    remember() {
      save('new-thread', { workspace: workspace.value(), ...runner.choice() });
      saveDraft(`${draft}:runner`, '');
      dropDrafts(element);
    },
  };
}

/** @param {string} label @param {Choice[]} choices @param {string} draft */
function choiceField(label, choices, draft) {
  const hint = h('p.hint', { 'aria-live': 'polite' });
  const describe = () => fill(hint, choices.find(([candidate]) => candidate === value())?.[2]);
  const control = segments(label, choices, choices[0][0], describe);
  const radios = [...control.querySelectorAll('input')].map((radio) => keepDraft(radio, draft));
  const value = () => radios.find((radio) => radio.checked)?.value ?? choices[0][0];
  describe();
  return { element: h('div.field', h('span.label', label), control, hint), value };
}

/** @param {string} last @param {string} draft */
function workspaceField(last, draft) {
  const { input, list, suggest } = suggesting('The daemon’s own');
  async function offer() {
    input.placeholder = (await get('workspace/status')).workspace;
    const recent = await listSummaries({ limit: 100 });
    suggest(recent.value.map((thread) => thread.workspace));
  }
  // These are only suggestions, so a failure goes unsaid.
  offer().catch(() => {});
  input.value = last;
  const element = field(
    'Workspace',
    keepDraft(input, draft),
    'A directory on the daemon’s machine, such as ~/project.',
  );
  element.classList.add('wide');
  element.append(list);
  return { element, value: () => input.value.trim() };
}
