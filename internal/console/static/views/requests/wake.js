// The ways to make a waiting turn go on, for a limit's card and for a thread's waits.

import { h } from '../../lib/dom.js';
import { dollars, duration, plural } from '../../lib/format.js';
import { bring } from '../../lib/modules.js';
import { change } from '../../net/api.js';
import { confirmAction } from '../../ui/dialog.js';
import { field } from '../../ui/parts.js';

/** @type {[keyof Api.Budget, string, (n: number) => string][]} */
const LIMITS = [
  ['max_cost_usd', 'Cost in US dollars', dollars],
  ['max_tokens', 'Tokens', (n) => plural(n, 'token')],
  ['max_model_calls', 'Model calls', (n) => plural(n, 'model call')],
  ['max_seconds', 'Running time in seconds', (n) => `${duration(n * 1000)} of running time`],
];

/** @param {Api.Budget} budget */
export const allowance = (budget) =>
  LIMITS.flatMap(([name, , words]) => (budget[name] ? words(budget[name]) : [])).join(' and ');

/**
 * Asks for the limits with which to go on.
 * @param {string} path of the turn's wake
 * @param {Api.Budget} raise
 */
export function askForBudget(path, raise) {
  const inputs = LIMITS.filter(([name]) => raise[name]).map(([name, label]) => {
    const step = name === 'max_cost_usd' ? 'any' : 1;
    const value = step === 1 ? Math.ceil(raise[name] ?? 0) : raise[name];
    return {
      name,
      label,
      input: h('input', { type: 'number', min: step === 1 ? 1 : 0.0001, step, required: true, value }),
    };
  });
  return confirmAction({
    title: 'Raise the budget',
    text: 'A limit counts from the start of the turn, and covers its child agents.',
    fields: inputs.map(({ label, input }) => field(label, input)),
    verb: 'Raise and go on',
    async action(key) {
      const budget = Object.fromEntries(inputs.map(({ name, input }) => [name, input.valueAsNumber]));
      /** @type {Api.Turn} */
      const turn = await change('POST', path, { budget, expect: { kind: 'budget' } }, key);
      if (turn.waiting_for?.some((wait) => wait.raise && wait.kind === 'budget')) {
        throw new Error('the turn has already used that much, so it still waits');
      }
    },
  });
}

/** Asks for the model on which to go on. @param {string} path of the turn's wake */
export async function askForModel(path) {
  /** @type {typeof import('../runner-fields.js')} */
  const { runnerFields } = await bring('views/runner-fields.js');
  const fields = runnerFields({ runner: '', model: '' }, { agents: false });
  return confirmAction({
    title: 'Go on with another model',
    text: 'The rest of this turn moves to it, with its whole history. The next turn starts on the thread’s own model.',
    fields: fields.elements,
    verb: 'Move the turn',
    action: (key) => change('POST', path, { ...fields.settings(), expect: { kind: 'provider' } }, key),
  });
}
