import { fill, h } from '../lib/dom.js';
import { explain } from '../lib/format.js';
import { keepDraft, saveDraft } from '../lib/saved.js';
import { isTransient, sender } from '../net/api.js';
import { Attachments } from '../state/attachments.js';
import { offerPrompt, sendDraft } from '../state/prompt.js';
import { confirmFullAccess } from '../ui/dialog.js';
import { icon } from '../ui/icons.js';
import { toast } from '../ui/notices.js';
import { busy, field, pageFrame, submitOnEnter, threadLink } from '../ui/parts.js';
import { settingsPanel } from './thread-settings.js';
import { attachmentPicker } from './thread/attach.js';

/** No thread has this id. */
const DRAFT = 'new thread';

/** @param {AbortSignal} until */
export function newThreadView(until) {
  const prompt = h('textarea.task', { placeholder: 'Fix the failing test in…', 'data-focus': true });
  const task = field('What should the agent do?', keepDraft(prompt, DRAFT));
  const files = attachmentPicker(until, DRAFT, task);
  const settings = settingsPanel(DRAFT);
  const problem = h('p.problem', { role: 'alert' });
  const submit = h('button.button.primary', 'Start', icon('send'));
  const send = sender();

  async function start() {
    if (!prompt.value.trim() && !files.has()) {
      prompt.focus();
      throw new Error('say what the agent should do');
    }
    const attached = await Attachments.of(DRAFT).ready();
    const chosen = settings.chosen();
    if (chosen.permission_posture === 'full_access' && !(await confirmFullAccess(() => {}))) return;
    /** @type {Api.Thread} */
    const { id } = await send('POST', 'threads', chosen);
    // From here the prompt is the thread's draft, where it stays if its turn is refused.
    const stored = attached.flatMap((file) => file.stored ?? []);
    offerPrompt(id, prompt.value, stored);
    saveDraft(DRAFT, '');
    Attachments.of(DRAFT).remove(attached);
    settings.remember();
    await sendDraft(id).catch((error) => toast(`${explain(error)} Your draft is kept.`, { failed: true }));
    if (!until.aborted) location.hash = threadLink(id);
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    busy(submit, async () => {
      fill(problem);
      prompt.readOnly = true;
      await start().catch((error) => {
        fill(problem, explain(error), isTransient(error) && ' Your draft is kept: try again.');
      });
      prompt.readOnly = false;
    });
  }
  submitOnEnter(prompt, () => submit.click());
  files.button.classList.replace('icon-only', 'small');
  files.button.append('Attach files');
  // Below the settings, Start would be out of a phone's view.
  task.append(files.list, h('div.actions.apart', files.button, submit), problem);
  const form = h('form.new-thread', { onsubmit }, task, settings.element);
  return pageFrame('New thread', [], form);
}
