const SVG = 'http://www.w3.org/2000/svg';

/** Strokes on a grid of 20. */
const PATHS = {
  mark: 'M10 2.2a2.1 2.1 0 100 4.2 2.1 2.1 0 000-4.2zM10 6.4v11.1M7.3 9.3h5.4M3.3 11.3c.3 3.7 3 6.2 6.7 6.2s6.4-2.5 6.7-6.2',
  inbox: 'M3 11l2-6.5h10l2 6.5v4.5H3zM3 11h4l1 2h4l1-2h4',
  threads: 'M5 4h10a2 2 0 012 2v6a2 2 0 01-2 2H9l-3.5 3v-3H5a2 2 0 01-2-2V6a2 2 0 012-2zM7 7.5h6M7 10.5h4',
  usage: 'M4.5 16v-5M10 16V4M15.5 16V8',
  settings: 'M3 6h8M15 6h2M3 14h2M9 14h8M13 4a2 2 0 100 4 2 2 0 000-4zM7 12a2 2 0 100 4 2 2 0 000-4z',
  plus: 'M10 4v12M4 10h12',
  search: 'M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4',
  back: 'M12 4l-6 6 6 6',
  chevron: 'M8 5l5 5-5 5',
  down: 'M10 4v12M5 11l5 5 5-5',
  send: 'M10 16V4M5 9l5-5 5 5',
  stop: 'M5.5 5.5h9v9h-9z',
  check: 'M4.5 10.5l3.5 3.5 7.5-8',
  cross: 'M5 5l10 10M15 5L5 15',
  copy: 'M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1',
  command: 'M4 6l4 4-4 4M10.5 14.5H16',
  edit: 'M4 16l.8-3.6L13.2 4 16 6.8l-8.4 8.4zM11.5 5.7l2.8 2.8',
  file: 'M5 3h6l4 4v10H5zM11 3v4h4',
  folder: 'M2.5 4.5h5l2 2h8v9h-15z',
  image: 'M3 4h14v12H3zM3 13.5l4-4 4 4 2-2 4 3.5M13 7.4v.2',
  info: 'M10 3a7 7 0 100 14 7 7 0 000-14zM10 9.5v4M10 6.7v.1',
  tool: 'M10 3l6 3.5v7L10 17l-6-3.5v-7zM4 6.5l6 3.5 6-3.5M10 10v7',
  thought: 'M10 3l1.7 5.3L17 10l-5.3 1.7L10 17l-1.7-5.3L3 10l5.3-1.7z',
  question: 'M7 7.5a3 3 0 114.5 2.6c-1 .6-1.5 1.1-1.5 2.4M10 15.8v.2',
  agent: 'M5 3v7a3 3 0 003 3h8M13 10l3 3-3 3',
  fork: 'M10 17v-5c0-2-5-3-5-6V3.5M10 12c0-2 5-3 5-6V3.5',
  undo: 'M7 4L3.5 7.5 7 11M4 7.5h8a4.25 4.25 0 010 8.5H8',
  retry: 'M16 10a6 6 0 11-2-4.5M15 2.5V6h-3.5',
  compact: 'M4 10h12M10 2.5V7M7.5 4.5L10 7l2.5-2.5M10 17.5V13M7.5 15.5L10 13l2.5 2.5',
  archive: 'M3 4h14v3.5H3zM4.5 7.5V16h11V7.5M8.5 11h3',
  trash: 'M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6',
  panel: 'M3 4h14v12H3zM12.5 4v12',
  alert: 'M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.3v.1',
  calendar: 'M3.5 5h13v11.5h-13zM3.5 8.5h13M7 3v3M13 3v3',
  pause: 'M7.5 5v10M12.5 5v10',
  play: 'M6.5 4.5l9 5.5-9 5.5z',
  people: 'M8 4a2.7 2.7 0 100 5.4A2.7 2.7 0 008 4zM3 16c.3-5 9.7-5 10 0M13 4.3c3 1 3 3.8 0 4.8M15 12.3c1.3.7 2 2 2 3.7',
  key: 'M6.5 10a3.5 3.5 0 100 7 3.5 3.5 0 000-7zM9 11l7.5-7.5M14 6l2.5 2.5',
  log: 'M4.5 3h11v14h-11zM7.5 7h5M7.5 10h5M7.5 13h3',
  clock: 'M10 3a7 7 0 100 14 7 7 0 000-14zM10 6.5V10l2.5 2',
  bell: 'M4 14l1.5-2V8a4.5 4.5 0 019 0v4l1.5 2zM8.5 16.8h3',
  screen: 'M3 4h14v9.5H3zM7 16.5h6',
  phone: 'M6 2.5h8v15H6zM9.5 15h1',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, 'svg');
  svg.setAttribute('viewBox', '0 0 20 20');
  svg.setAttribute('class', `icon icon-${name}`);
  svg.setAttribute('aria-hidden', 'true');
  svg.appendChild(document.createElementNS(SVG, 'path')).setAttribute('d', PATHS[name]);
  return svg;
}
