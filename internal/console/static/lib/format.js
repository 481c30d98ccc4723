const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const monthDay = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** @param {number} n */
export const count = (n) => compact.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;

/** @param {Api.TurnTotals} totals */
export const tokens = ({ input_tokens, cached_tokens = 0, cache_write_tokens = 0, output_tokens }) =>
  input_tokens + cached_tokens + cache_write_tokens + output_tokens;

/** @param {number} usd */
export function dollars(usd) {
  if (usd > 0 && usd < 0.001) return '<$0.001';
  const digits = usd > 0 && usd < 0.1 ? 3 : 2;
  return `$${usd.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** Says if no call had a cost, as with a local model or a subscription. @param {Api.TurnTotals} totals */
export const isUnmetered = (totals) => totals.cost_complete && totals.cost_usd === 0 && totals.model_calls > 0;

/**
 * A cost that is not known is never shown as zero, nor a part as the whole.
 * @param {Api.TurnTotals} totals
 */
export function cost(totals) {
  if (isUnmetered(totals)) return 'not metered';
  if (totals.cost_complete) return dollars(totals.cost_usd);
  return totals.cost_usd > 0 ? `${dollars(totals.cost_usd)} + unknown` : 'cost unknown';
}

/** Like a cost, a count of tokens may be known only in part. @param {Api.TurnTotals} totals */
export function tokenCount(totals) {
  if (!totals.unknown_usage_calls) return `${count(tokens(totals))} tokens`;
  return tokens(totals) > 0 ? `${count(tokens(totals))}+ tokens` : 'tokens unknown';
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 1000) return `${ms} ms`;
  if (seconds < 10) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  if (minutes < 7 * 24 * 60) return `${Math.floor(minutes / (24 * 60))} d ago`;
  return monthDay.format(new Date(time));
}

/** @param {string} path */
export const baseName = (path) => path.replace(/\/+$/, '').split('/').pop() || path;

/** A fork begins with its source's title. @param {{title?: string, forked_from?: string} | undefined} thread */
export const titleOf = (thread) => (thread?.forked_from ? 'Fork: ' : '') + (thread?.title || 'Untitled thread');

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? '' : '.');

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));
