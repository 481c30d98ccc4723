// Rules and grants, as a person reads them.
// Styles: css/rules.css

import { h } from '../lib/dom.js';
import { revealed } from './plain.js';

/** @import { Child } from '../lib/dom.js' */

/** @typedef {{verb: string, text: string, reach: string, rule?: Api.Rule, grant?: keyof Api.Needs}} Entry */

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
    text: rule.command?.replace(/ \$$/, '') || rule.path || rule.host || rule.tool || '',
    reach: reachOf(rule),
    rule,
  })),
  ...GRANTS.flatMap(([grant, reach]) => (granted[grant] ?? []).map((text) => ({ verb: 'grant', text, reach, grant }))),
];

/** @param {Entry} entry @param {Child} [control] */
export const entryView = ({ verb, text, reach }, control) =>
  h(
    'li',
    h('div', h('span', { class: `verb ${verb}` }, verb), ' ', h('code', revealed(text)), ' ', h('span.hint', reach)),
    control,
  );
