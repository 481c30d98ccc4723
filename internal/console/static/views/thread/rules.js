// A thread's rules and grants, as a person reads them.

import { h, refresh } from '../../lib/dom.js';
import { change, get } from '../../net/api.js';
import { revealed } from '../../text/plain.js';
import { button } from '../../ui/parts.js';

/** @typedef {{verb: string, text: string, reach: string, value: Api.Rule | string}} Entry */

/** @type {[keyof Api.Needs, string][]} */
const GRANTS = [
  ['env', 'the secret variable'],
  ['paths', 'the path, with all that is in it'],
  ['hosts', 'the host'],
];

/** @param {Api.Rule} rule */
function reachOf({ effect, command, path, host, tool }) {
  if (effect === 'allow' && tool === 'edits' && path === '**') {
    return "all edits: any file in the workspace, but for secrets and git's own";
  }
  if (path) return `this path, for ${tool || 'every tool'}`;
  if (host) return 'this host, for web_fetch';
  if (!command) return 'this tool, with any input';
  if (command.endsWith(' $')) return 'exactly this command';
  const plain = effect === 'allow' && command.endsWith(' ...');
  return plain ? 'with any operands and harmless options' : 'with any arguments';
}

/** @param {Api.Rule[]} [rules] @param {Api.Needs} [granted] @returns {Entry[]} */
export const entriesOf = (rules = [], granted = {}) => [
  ...rules.map((rule) => ({
    verb: rule.effect,
    text: rule.command || rule.path || rule.host || rule.tool || '',
    reach: reachOf(rule),
    value: rule,
  })),
  ...GRANTS.flatMap(([kind, reach]) =>
    (granted[kind] ?? []).map((text) => ({ verb: 'grant', text, reach, value: text })),
  ),
];

/** @param {Entry} entry @param {HTMLElement} [control] */
export const entryView = ({ verb, text, reach }, control) =>
  h('li', h('div', `${verb} `, h('code', revealed(text)), ' ', h('span.hint', reach)), control);

/** The list in a thread's settings. @param {string} path */
export function rulesView(path) {
  const element = h('ul.rules', { 'aria-label': 'Rules and grants' });

  /** @param {Entry} entry */
  async function remove({ value, reach }) {
    // A patch replaces the whole list, so it must start from the latest.
    /** @type {Api.Thread} */
    const { rules = [], granted = {} } = (await get(path, { turns: 1, items: 1 })).thread;
    const kind = GRANTS.find(([, words]) => words === reach)?.[0];
    const patch = kind
      ? { granted: { ...granted, [kind]: granted[kind]?.filter((name) => name !== value) } }
      : { rules: rules.filter((rule) => JSON.stringify(rule) !== JSON.stringify(value)) };
    await change('PATCH', path, patch);
  }
  /** @param {Entry} entry */
  const row = (entry) =>
    entryView(
      entry,
      button(`Remove ${entry.text}`, () => remove(entry), { icon: 'cross', look: 'quiet', iconOnly: true }),
    );
  /** @param {Api.Thread} thread */
  const draw = (thread) =>
    refresh(element, thread.parent_thread_id ? [] : entriesOf(thread.rules, thread.granted).map(row));
  return { element, draw };
}
