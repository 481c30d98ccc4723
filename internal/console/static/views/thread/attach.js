// Attaching files to a prompt, by picker, paste or drop.
// Styles: css/files.css

import { arrange, fill, h } from '../../lib/dom.js';
import { fileSize } from '../../net/files.js';
import { Attachments, LIMITS } from '../../state/attachments.js';
import { icon } from '../../ui/icons.js';
import { button } from '../../ui/parts.js';
import { picture } from '../../ui/pictures.js';

/** @import { Attachment } from '../../state/attachments.js' */

/**
 * @param {AbortSignal} until
 * @param {string} draft
 * @param {HTMLElement} zone takes pasted files, and shows that dropped ones are welcome
 */
export function attachmentPicker(until, draft, zone) {
  const files = Attachments.of(draft);
  const input = h('input', { type: 'file', multiple: true, hidden: true });
  input.addEventListener('change', () => {
    files.pick([...(input.files ?? [])]);
    input.value = '';
  });
  const pick = button('Attach files', () => input.click(), { icon: 'plus', look: 'quiet attach', iconOnly: true });
  pick.title = `Attach files. ${LIMITS}`;
  const chips = h('ul', { 'aria-label': 'Attached files' });
  const problem = h('p.problem', { role: 'alert' });
  const list = h('div.attachments', chips, problem, input);
  /** @type {WeakMap<Attachment, ReturnType<typeof chip>>} */
  const views = new WeakMap();
  files.changes.watch(until, () => {
    const hadFocus = chips.contains(document.activeElement);
    const elements = files.list.map((attachment) => {
      const view = views.get(attachment) ?? chip(files, attachment);
      views.set(attachment, view);
      return view();
    });
    arrange(chips, elements);
    const trouble = files.refused || files.excess;
    if (problem.textContent !== trouble) problem.textContent = trouble;
    list.hidden = elements.length === 0 && !trouble;
    if (hadFocus && !chips.contains(document.activeElement)) pick.focus();
  });
  catchFiles(until, zone, (caught) => files.pick(caught));

  /** @type {Attachment[]} */
  let taken = [];
  return {
    button: pick,
    list,
    changes: files.changes,
    has: () => files.list.length > 0,
    /** @param {Api.File[]} stored */
    add: (stored) => files.add(stored),
    /** Waits for the uploads, and throws if one has failed. */
    ready: async () => (taken = await files.ready()).map(({ stored }) => ({ id: stored?.id ?? '' })),
    /** Forgets the files that `ready` gave, and keeps any that came later. */
    clear: () => files.remove(taken),
  };
}

/** Returns what brings a file's chip up to date, and gives it. @param {Attachments} files @param {Attachment} file */
function chip(files, file) {
  const { name, source } = file;
  const face = h('span.face', icon('file'));
  if (source?.type.startsWith('image/')) {
    picture(source, '').then(
      (image) => fill(face, image),
      () => {}, // The daemon says what is wrong with it.
    );
  }
  const status = h('span.hint', { role: 'status' });
  const progress = h('progress', { 'aria-label': `Upload of ${name}` });
  const look = 'quiet small';
  const retry = button(`Upload ${name} again`, () => files.send(file), { icon: 'retry', look, iconOnly: true });
  const remove = button(`Remove ${name}`, () => files.remove([file]), { icon: 'cross', look, iconOnly: true });
  const element = h('li', face, h('div', h('span.what', name), status, progress), retry, remove);
  return () => {
    const words = file.problem ?? (file.stored ? fileSize(file.stored.size) : '');
    if (status.textContent !== words) status.textContent = words;
    element.classList.toggle('failed', Boolean(file.problem));
    Object.assign(progress, { hidden: Boolean(words), value: file.progress ?? 0 });
    retry.hidden = !file.mayRetry;
    return element;
  };
}

/**
 * A file may be dropped anywhere, since one that missed would replace the page.
 * @param {AbortSignal} signal
 * @param {HTMLElement} zone
 * @param {(files: File[]) => void} take
 */
function catchFiles(signal, zone, take) {
  zone.addEventListener('paste', (event) => {
    const { files = [], types = [] } = event.clipboardData ?? {};
    // Cells and paragraphs come with a picture of themselves.
    if (files.length === 0 || ['text/html', 'text/plain'].every((type) => types.includes(type))) return;
    event.preventDefault();
    take([...files]);
  });
  /** @param {DragEvent} event */
  function ondrag(event) {
    if (!event.dataTransfer?.types.includes('Files') || zone.getClientRects().length === 0) return;
    event.preventDefault();
    zone.classList.toggle('dropping', event.type === 'dragover');
    if (event.type === 'drop') take([...event.dataTransfer.files]);
  }
  for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
    document.addEventListener(type, ondrag, { signal });
  }
}
