// The fields that choose a provider and a model, or an external agent.

import { fill, h } from '../lib/dom.js';
import { get } from '../net/api.js';
import { icon } from '../ui/icons.js';
import { field, suggesting } from '../ui/parts.js';

const NO_DEFAULT =
  'The daemon has no default model. Choose a local server or an agent, ' +
  'or start it again with a provider’s key in its environment.';

/**
 * What a thread can run on, usable ones first. A value is the settings that choose it, as JSON.
 * @param {Api.Providers} listed
 */
function runners({ default: preferred, providers, agents }) {
  return [
    ...providers.map((provider) => ({
      value: JSON.stringify({ model_provider: provider.id, model_provider_id: provider.provider_id }),
      group: 'Providers',
      name: provider.provider_id ?? provider.id,
      isDefault: provider.id === preferred,
      lack: provider.available ? '' : provider.key_env ? `needs ${provider.key_env}` : 'not set up',
      defaultModel: provider.default_model,
      models: provider.models.map(({ id }) => id),
    })),
    ...agents.map(({ name, available }) => ({
      value: JSON.stringify({ agent: name }),
      group: 'Agents',
      name,
      isDefault: false,
      lack: available ? '' : 'not installed',
      defaultModel: '',
      models: [],
    })),
  ].sort((a, b) => Number(!b.lack) - Number(!a.lack));
}

/** @param {ReturnType<typeof runners>} all */
function optionGroups(all) {
  return ['Agents', 'Providers'].flatMap((label) => {
    const options = all
      .filter(({ group }) => group === label)
      .map(({ value, name, lack }) => h('option', { value, disabled: !!lack }, lack ? `${name} (${lack})` : name));
    return options.length > 0 ? h('optgroup', { label }, options) : [];
  });
}

/** @param {{runner: string, model: string}} last @param {{agents?: boolean}} [offered] */
export function runnerFields(last, { agents = true } = {}) {
  const model = suggesting('Default');
  const select = h('select', h('option', { value: '' }, 'Default'));
  const notice = h('p.callout.wide', { hidden: true }, icon('alert'), NO_DEFAULT);

  /** @param {Api.Providers} listed */
  function offer(listed) {
    const all = runners(agents ? listed : { ...listed, agents: [] });
    const usable = all.filter(({ lack }) => !lack);
    const first = usable.find(({ value }) => value === last.runner) ?? usable.find(({ isDefault }) => isDefault);
    const offerModels = () => {
      const chosen = all.find(({ value }) => value === select.value);
      model.input.placeholder = chosen?.defaultModel || 'Default';
      model.suggest(chosen?.models ?? []);
      notice.hidden = chosen !== undefined;
    };
    fill(select, !first && h('option', { value: '' }, 'Choose…'), optionGroups(all));
    select.required = true;
    select.value = first?.value ?? '';
    if (select.value === last.runner) model.input.value ||= last.model;
    select.addEventListener('change', () => {
      model.input.value = '';
      offerModels();
    });
    offerModels();
  }
  // Without the list the daemon's default still works, and starting shows any trouble.
  get('providers').then(offer, () => {});

  return {
    elements: [
      field(agents ? 'Provider or agent' : 'Provider', select),
      field('Model', model.input),
      model.list,
      notice,
    ],
    choice: () => ({ runner: select.value, model: model.input.value.trim() }),
    /** @returns {object} */
    settings: () => ({ ...JSON.parse(select.value || '{}'), model: model.input.value.trim() || undefined }),
  };
}
