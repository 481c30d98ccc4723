// Comments on lines. They are drafts until they are sent, together, as the thread's next prompt.

import { h } from '../../lib/dom.js';
import { plural } from '../../lib/format.js';
import { loadDraft, saveDraft } from '../../lib/saved.js';
import { Signal } from '../../lib/signal.js';
import { submitPrompt } from '../../state/prompt.js';
import { revealed } from '../../text/plain.js';
import { confirmAction } from '../../ui/dialog.js';
import { button, threadLink } from '../../ui/parts.js';

/** @import { Line } from '../../text/patch.js' */
/** @import { Change } from './load.js' */

/**
 * @typedef {object} Comment
 * @property {string} path is the one that was on screen, and so are the line's number and text
 * @property {string} root is where that path starts, unless at the workspace
 * @property {Line['kind']} kind
 * @property {number} [number]
 * @property {string} text
 * @property {string} words
 */

const MAX_QUOTED = 2000;

/** @param {Line} line */
const facts = ({ kind, before, after, text }) => ({
  kind,
  number: after ?? before,
  text: text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text,
});

/** @param {Pick<Comment, 'path' | 'kind' | 'number'>} comment */
const where = ({ path, kind, number }) =>
  `${/\p{Cc}/u.test(path) ? JSON.stringify(path) : path}, ${kind === 'same' ? '' : `${kind} `}line ${number ?? '?'}`;

/** @param {Comment[]} comments */
const promptOf = (comments) =>
  [
    'My comments on the changes. Each quotes the line as I saw it.',
    ...comments.map((comment, i) => {
      const line = comment.text.replace(/\r$/, '');
      return `${i + 1}. ${where({ ...comment, path: comment.root + comment.path })}:\n> ${line}\n\n${comment.words.trim()}`;
    }),
  ].join('\n\n');

export class Comments {
  changes = new Signal(null);

  #id;
  #root;
  #list;
  /** @type {Map<Comment, HTMLElement>} */
  #editors = new Map();
  /** @type {Map<Comment, Line>} */
  #lines = new Map();

  /** @param {string} id of the thread @param {() => string} root is that of the paths on screen */
  constructor(id, root) {
    this.#root = root;
    this.#id = id;
    this.#list = loadDraft(`${id}:comments`, /** @type {Comment[]} */ ([]));
  }

  get written() {
    return this.#list.filter((comment) => comment.words.trim());
  }

  /**
   * Finds each comment's line, which may have moved. Returns the editors of those whose line is not among these.
   * @param {Change[]} files
   */
  place(files) {
    this.#lines.clear();
    for (const comment of this.#list) {
      const lines = files.flatMap((file) => (file.path === comment.path ? file.lines : []));
      const alike = lines.filter((line) => line.kind === comment.kind && facts(line).text === comment.text);
      const line = alike.length === 1 ? alike[0] : alike.find((one) => facts(one).number === comment.number);
      if (line) this.#lines.set(comment, line);
    }
    return this.#list.filter((comment) => !this.#lines.has(comment)).map((comment) => this.#editor(comment));
  }

  /** @param {Line} line */
  #on = (line) => this.#list.filter((comment) => this.#lines.get(comment) === line);

  /** @param {Line} line */
  editorsOf = (line) => this.#on(line).map((comment) => this.#editor(comment));

  /** Returns the place of a file's last line that has a comment, or -1. @param {Change} file */
  lastIn = (file) => Math.max(-1, ...[...this.#lines.values()].map((line) => file.lines.indexOf(line)));

  /** Puts the focus in a line's comment, which may be new. @param {Change} file @param {Line} line @param {Element} row */
  open({ path }, line, row) {
    if (this.#on(line).length === 0) {
      const comment = { path, root: this.#root(), ...facts(line), words: '' };
      this.#list.push(comment);
      this.#lines.set(comment, line);
      row.after(this.#editor(comment));
    }
    this.editorsOf(line)[0].querySelector('textarea')?.focus();
  }

  /** @param {Comment} comment */
  #editor(comment) {
    const editor = this.#editors.get(comment) ?? editorView(comment, this.#save, () => this.#remove([comment]));
    this.#editors.set(comment, editor);
    return editor;
  }

  /** @param {Comment[]} some */
  #remove(some) {
    for (const comment of some) {
      this.#editors.get(comment)?.remove();
      for (const map of [this.#editors, this.#lines]) map.delete(comment);
    }
    this.#list = this.#list.filter((comment) => !some.includes(comment));
    this.#save();
  }

  #save = () => {
    saveDraft(`${this.#id}:comments`, this.written);
    this.changes.set(null);
  };

  /** Shows the prompt, and sends it if the reader agrees. @param {boolean} isBusy a turn is under way */
  async send(isBusy) {
    const sent = this.written;
    const prompt = promptOf(sent);
    const isSent = await confirmAction({
      title: `Send ${plural(sent.length, 'comment')}?`,
      text: `The agent gets this as its next prompt${isBusy ? ', once the current turn has ended' : ''}.`,
      fields: [h('pre.output', { tabindex: 0, role: 'group', 'aria-label': 'The prompt' }, revealed(prompt))],
      verb: 'Send to the agent',
      action: () => submitPrompt(this.#id, prompt).then(() => this.#remove(sent)),
    });
    if (isSent) location.hash = threadLink(this.#id);
  }
}

/** @param {Comment} comment @param {() => void} save @param {() => void} remove */
function editorView(comment, save, remove) {
  const label = `Comment on ${where(comment)}`;
  const input = h('textarea', { rows: 2, 'aria-label': label, placeholder: 'What should change here?' });
  input.value = comment.words;
  input.addEventListener('input', () => {
    comment.words = input.value;
    save();
  });
  const leave = () => {
    const row = element.previousElementSibling;
    (row instanceof HTMLElement && row.matches('.diff-line') ? row : element.closest('section'))?.focus();
  };
  const drop = () => {
    leave();
    remove();
  };
  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape' || event.isComposing) return;
    event.stopPropagation();
    if (input.value.trim()) leave();
    else drop();
  });
  /** @type {HTMLElement} */
  const element = h(
    'div.comment',
    h('p.quoted', h('span.hint', revealed(where(comment))), h('code', revealed(comment.text))),
    input,
    button('Delete the comment', drop, { icon: 'trash', look: 'quiet small', iconOnly: true }),
  );
  return element;
}
