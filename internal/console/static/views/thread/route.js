export { threadView as threadRoute } from './page.js';
