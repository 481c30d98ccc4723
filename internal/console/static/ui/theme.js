import { load } from '../lib/saved.js';

export function applyTheme() {
  document.documentElement.dataset.theme = load('theme', 'system');
  // An installed console's title bar has the colour of its page.
  const bar = document.querySelector('meta[name=theme-color]');
  bar?.setAttribute('content', getComputedStyle(document.body).backgroundColor);
}

matchMedia('(prefers-color-scheme: dark)').addEventListener('change', applyTheme);
