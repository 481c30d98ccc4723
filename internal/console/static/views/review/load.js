// Loads what a review shows: the changes of one turn, of all, or of a worktree.

import { codeOf, get } from '../../net/api.js';
import { parsePatches } from '../../text/patch.js';

/** @import { Line, Patch } from '../../text/patch.js' */

/** @typedef {Patch & {source: string}} Change Two with the same source look the same. */

/**
 * @typedef {object} Changes
 * @property {Change[]} files
 * @property {string[]} warnings say what is missing
 * @property {Api.Work} [work]
 * @property {boolean} [isGone] the worktree has been removed
 */

/** @type {Line} */
const AGAIN = { kind: 'note', text: 'A later change follows, whose lines are numbered anew.' };

/**
 * @param {Api.FileDiff} file
 * @param {Patch[]} patches are its changes, in order
 * @param {Partial<Patch>} [facts]
 * @returns {Change}
 */
function changeOf({ path, status, note }, patches, facts) {
  const all = patches.flatMap((patch, i) => (i > 0 ? [AGAIN, ...patch.lines] : patch.lines));
  const lines = all.filter((line) => line.kind !== 'header');
  const binary = patches.some((patch) => patch.binary);
  const cut = note ? `Not all of this change is shown: ${note}.` : (patches.find((patch) => patch.cut)?.cut ?? '');
  const change = { path, from: '', status, binary, cut, lines, ...facts };
  const texts = all.map(({ kind, before, after, text }) => `${kind[0]}${before},${after} ${text}`);
  return { ...change, source: [change.path, change.from, change.status, cut, ...texts].join('\n') };
}

/** The record has a rename as a deletion, and an addition of the same text. @param {Change[]} files */
function withRenames(files) {
  const content = (/** @type {Change} */ { cut, lines }) =>
    cut ? '' : lines.flatMap(({ kind, text }) => (kind === 'hunk' ? [] : `${text}\n`)).join('');
  const deleted = new Map(files.filter((file) => file.status === 'deleted').map((file) => [content(file), file]));
  deleted.delete('');
  const moved = new Set();
  const joined = files.map((file) => {
    const old = file.status === 'added' && deleted.get(content(file));
    if (!old || moved.has(old)) return file;
    moved.add(old);
    return changeOf({ path: file.path, status: 'added' }, [], { status: 'renamed', from: old.path });
  });
  return joined.filter((file) => !moved.has(file));
}

/** @param {string} thread its path @param {string} turn or '' for all @returns {() => Promise<Changes>} */
export const turnsLoader = (thread, turn) => async () => {
  /** @type {Api.Diff} */
  const { files, unrecorded = [] } = await get(`${thread}/diff`, turn ? { turn } : {});
  return {
    files: withRenames(files.map((file) => changeOf(file, parsePatches(file.diff ?? '')))),
    warnings: unrecorded.map(
      ({ path, reason }) => `More may have changed in ${path === '.' ? 'the workspace' : path}: ${reason}.`,
    ),
  };
};

/** @param {Api.Work} answer @returns {Changes} */
function changesIn({ patch = '', patch_cut: isCut, ...work }) {
  const patches = parsePatches(patch);
  const last = patches.at(-1);
  if (isCut && last) last.cut = 'The changes are cut in this file.';
  const files = patches.map((part) => {
    const { path, from, status } = part;
    return changeOf({ path, status: 'modified' }, [part], { from, status });
  });
  const named = new Set(patches.flatMap(({ path, from }) => [path, from]));
  const unshown = isCut ? work.files.filter((file) => !named.has(file.path)) : [];
  return {
    files: [...files, ...unshown.map((file) => changeOf({ ...file, note: 'the changes before it fill 8 MiB' }, []))],
    warnings: isCut ? ['These changes are cut at 8 MiB. A merge takes them all.'] : [],
    work,
  };
}

/** Fetches the patch again only if the worktree has changed. @param {string} thread @returns {() => Promise<Changes>} */
export function worktreeLoader(thread) {
  /** @type {Changes | undefined} */
  let last;
  return async () => {
    try {
      const isSame = last?.work && JSON.stringify(await get(`${thread}/worktree`)) === JSON.stringify(last.work);
      return (last = isSame && last ? last : changesIn(await get(`${thread}/worktree`, { patch: true })));
    } catch (error) {
      if (codeOf(error) !== 'not_found') throw error;
      return { files: [], warnings: [], isGone: true };
    }
  };
}
