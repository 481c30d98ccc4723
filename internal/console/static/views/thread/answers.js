// The questions that a call asked, with the answers that the agent got.

import { fill, h } from '../../lib/dom.js';
import { explain } from '../../lib/format.js';
import { may } from '../../state/me.js';
import { resultOf } from './attached.js';

/** A call that was refused may have any input. @param {Api.Item} item @returns {Api.Question[]} */
export function questionsOf({ metadata: { tool_name: tool, input } = {} }) {
  const asked = tool === 'request_user_input' && Object(input).questions;
  return Array.isArray(asked) && asked.every((one) => typeof one?.question === 'string') ? asked : [];
}

/**
 * Cuts a result into its answers, each of which begins a line with its question's id.
 * @param {string} text
 * @param {Api.Question[]} questions
 */
function answersIn(text, questions) {
  const answers = [];
  for (const { id } of questions.toReversed()) {
    const lead = `\n- ${id}: `;
    const at = text.lastIndexOf(lead);
    if (at < 0) return undefined;
    answers.unshift(text.slice(at + lead.length));
    text = text.slice(0, at);
  }
  return answers;
}

/**
 * Answers are in no item, and only the operator may read them back.
 * @param {string} thread
 * @param {Api.Item} item
 * @param {string} heading is shown above, and is not repeated
 */
export function answersView(thread, item, heading) {
  const questions = questionsOf(item);
  const element = h('div.answers');
  /** @param {string[] | undefined} answers @param {string} remark stands for them */
  const draw = (answers, remark) =>
    fill(
      element,
      questions.flatMap(({ question }, i) => [
        question !== heading && h('p', question),
        answers && h('blockquote', answers[i]),
      ]),
      !answers && remark && h('p.hint', remark),
    );
  draw(undefined, item.detail);
  if (item.status === 'completed' && may('administer')) {
    resultOf(thread, item).then(
      ({ content: [{ text = '' } = {}] }) => draw(answersIn(text, questions), text),
      (error) => draw(undefined, `The answer could not be read. ${explain(error)}`),
    );
  }
  return element;
}
