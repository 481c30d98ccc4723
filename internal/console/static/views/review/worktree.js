// Taking a worktree's work, or throwing it away. Both name the state that is on screen.

import { fill, h } from '../../lib/dom.js';
import { explain, plural } from '../../lib/format.js';
import { change, codeOf } from '../../net/api.js';
import { offerPrompt } from '../../state/prompt.js';
import { revealed } from '../../text/plain.js';
import { confirmAction } from '../../ui/dialog.js';
import { icon } from '../../ui/icons.js';
import { button, field, threadLink } from '../../ui/parts.js';

/** @import { Child } from '../../lib/dom.js' */
/** @import { Conversation } from '../../state/conversation.js' */
/** @import { Changes } from './load.js' */

const MAX_COMMITS = 100;

/**
 * @param {Conversation} conversation
 * @param {(isDone: boolean) => Promise<void>} reload follows an act, done or refused
 */
export function worktreeView(conversation, reload) {
  const facts = h('div.work-facts');
  const outcome = h('div.outcome', { tabindex: -1, role: 'status' });
  const hint = h('p.hint');
  /** @type {Changes} */
  let shown = { files: [], warnings: [] };

  /** @param {(work: Api.Work, files: number) => Promise<Child>} ask gives how it ended, unless it was called off */
  async function act(ask) {
    const ending = shown.work && (await ask(shown.work, shown.files.length));
    if (!ending) return;
    await reload(!(ending instanceof Element && ending.matches('.failed')));
    fill(outcome, ending);
    outcome.focus();
  }
  const merge = button('Merge…', () => act((work, files) => askToMerge(conversation, work, files)), {
    look: 'primary',
  });
  const remove = button('Throw away…', () => act((work) => askToRemove(conversation, work)));
  const panel = h('section.panel.work', { 'aria-label': 'Worktree' }, facts, h('div.actions', merge, remove, hint));

  /** @param {Changes} changes */
  function show(changes) {
    if (changes.work && changes.work !== shown.work) fill(facts, factsOf(changes.work));
    // How an act ended is no news of other files.
    if (changes.work?.state !== shown.work?.state) fill(outcome);
    shown = changes;
    draw();
  }
  function draw() {
    const { work } = shown;
    const isBusy = Boolean(conversation.activeTurn);
    panel.hidden = !work;
    remove.disabled = isBusy;
    merge.disabled = isBusy || (work?.files.length === 0 && work.commits.length === 0);
    fill(remove, work?.unmerged.length ? 'Throw away…' : 'Remove…');
    hint.textContent = isBusy ? 'The agent is at work.' : '';
  }
  return { elements: [panel, outcome], show, draw };
}

/** @param {Api.Work} work */
function factsOf({ branch, source, commits, uncommitted, unmerged, left_out: leftOut }) {
  const count = commits.length === MAX_COMMITS ? `${MAX_COMMITS} or more commits` : plural(commits.length, 'commit');
  const log = commits.map(({ id, subject }) => h('li', h('code', id.slice(0, 8)), ' ', revealed(subject)));
  return [
    h('h2', revealed(branch)),
    h('p.hint', 'A worktree of ', revealed(source), uncommitted && ', with uncommitted changes'),
    leftOut ? h('p.hint', `It began without ${plural(leftOut, 'uncommitted change')} of yours.`) : null,
    unmerged.length === 0 && h('p.hint', 'Your repository has all of its work.'),
    commits.length > 0 && h('details', h('summary.fold', icon('chevron'), count), h('ul', log)),
  ];
}

/** @param {string} text */
const done = (text) => h('p.callout.done', icon('check'), text);

/**
 * Confirms an act, and returns how it ended. A refusal ends the dialog too, since a repeat would not help.
 * @param {string} id of the thread
 * @param {Omit<Parameters<typeof confirmAction>[0], 'action'>} question
 * @param {(key: string) => Promise<Child>} action
 */
async function attempt(id, question, action) {
  /** @type {Child} */
  let ending;
  /** @param {unknown} error */
  const refused = (error) =>
    ['conflict', 'precondition_failed'].includes(codeOf(error)) ? refusal(id, error) : Promise.reject(error);
  await confirmAction({ ...question, action: async (key) => (ending = await action(key).catch(refused)) });
  return ending;
}

/** @param {string} id @param {unknown} error */
function refusal(id, error) {
  const why = explain(error);
  const command = /ask the thread to run `(git merge \w+)`/.exec(why)?.[1];
  function delegate() {
    offerPrompt(id, `Your work conflicts with my branch. Run \`${command}\`, resolve the conflicts, and commit.`);
    location.hash = threadLink(id);
  }
  const words = why.split('`').flatMap((part, i) => (i % 2 ? h('code', revealed(part)) : revealed(part)));
  return h(
    'div.callout.failed',
    icon('alert'),
    h(
      'div',
      h('p', words),
      command && h('p', 'Your checkout is as it was.'),
      command && button('Ask the agent to resolve it', delegate, { look: 'small' }),
    ),
  );
}

/** @param {Conversation} conversation @param {Api.Work} work @param {number} files */
function askToMerge({ id, path }, { source, state, uncommitted }, files) {
  const message = h('input', { placeholder: 'The thread’s title', maxlength: 1000 });
  const question = {
    title: `Merge ${plural(files, 'changed file')}?`,
    text: `They go into the branch that is checked out in ${source}. If they conflict with it, nothing there changes.`,
    fields: uncommitted ? [field('Message of the commit', message)] : [],
    verb: 'Merge',
  };
  return attempt(id, question, async (key) => {
    /** @type {Api.Merged} */
    const merged = await change('POST', `${path}/worktree/merge`, { message: message.value, expect: { state } }, key);
    const { into, before, after } = merged;
    return done(
      before === after ? `${into} has all of this work.` : `Merged into ${into}, now at ${after.slice(0, 8)}.`,
    );
  });
}

/** @param {Conversation} conversation @param {Api.Work} work */
function askToRemove({ id, path }, { state, unmerged }) {
  const force = unmerged.length > 0;
  const lost = force ? `This loses, for good: ${unmerged.join(', ')}.` : 'Your repository has all of its work.';
  const question = {
    title: force ? 'Throw this work away?' : 'Remove the worktree?',
    text: `${lost} Files that git ignores go too. The conversation stays, but it and its forks have no workspace.`,
    verb: force ? 'Throw away' : 'Remove',
    danger: force,
  };
  return attempt(id, question, async (key) => {
    await change('DELETE', `${path}/worktree?force=${force}`, { expect: { state } }, key);
    return done('The worktree is removed.');
  });
}
