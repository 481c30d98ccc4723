// Styles: css/thread.css css/details.css

import { threadView } from './page.js';

/** @param {AbortSignal} until @param {{id: string}} params */
export const threadRoute = (until, { id }) => threadView(until, id);
