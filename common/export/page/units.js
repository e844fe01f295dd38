/* Quantities in the units that people read, as perfctl prints them. Clock times are in the
 * browser's time zone. */

export const SECOND = 1e6, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;

/** @param {number} count */
export function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
export function formatCounted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function threeDigits(value) {
  return value.toFixed(Number(value < 9.995) + Number(value < 99.95));
}

/** @param {number} value */
function twoPlaces(value) {
  return String(value).padStart(2, "0");
}

/** @param {number} ns */
export function formatDuration(ns) {
  if (ns < 1e3) return ns ? `${Math.round(ns)} ns` : "0 s";
  if (ns < 999.5e3) return `${threeDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${threeDigits(ns / 1e6)} ms`;
  if (ns < 119.5e9) return `${threeDigits(ns / 1e9)} s`;
  const seconds = Math.round(ns / 1e9), minutes = Math.round(ns / 60e9);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${twoPlaces(seconds % 60)}s`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)}h ${twoPlaces(minutes % 60)}m`;
  const hours = Math.round(minutes / 60);
  return `${Math.floor(hours / 24)}d ${twoPlaces(hours % 24)}h`;
}

/** @param {number} bytes */
export function formatSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(bytes), 1) * 1.024) / 10), 4);
  return power ? `${threeDigits(bytes / 1024 ** power)} ${" KMGT"[power]}iB` : `${Math.round(bytes)} B`;
}

/** @param {number} amount @param {string} unit */
export function formatAmount(amount, unit) {
  return unit === "ns" ? formatDuration(amount) : unit === "bytes" ? formatSize(amount) : formatCount(amount);
}

/** @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  const percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {number} before @param {number} after */
export function formatChange(before, after) {
  if (!before || !after) return before ? "gone" : after ? "new" : "+0.0%";
  return `${after < before ? "−" : "+"}${(100 * Math.abs(after / before - 1)).toFixed(1)}%`;
}

/** @param {number} usec */
export function formatDay(usec) {
  const date = new Date(usec / 1e3);
  return `${date.getFullYear()}-${twoPlaces(date.getMonth() + 1)}-${twoPlaces(date.getDate())}`;
}

/**
 * With a fraction of a second if times `stepUsec` apart need one.
 * @param {number} usec @param {number} stepUsec
 */
export function formatClock(usec, stepUsec) {
  const date = new Date(usec / 1e3);
  const clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoPlaces).join(":");
  const digits = Math.min(Math.ceil(6 - Math.log10(stepUsec)), 3);
  const fraction = String(date.getMilliseconds()).padStart(3, "0");
  return digits > 0 ? `${clock}.${fraction.slice(0, digits)}` : clock;
}

/**
 * @param {Span} span
 * @param {boolean} hasClock  Otherwise instants count from an unknown origin.
 */
export function formatSpan([since, until], hasClock = true) {
  if (!hasClock) return `${(since / SECOND).toFixed(3)} s to ${(until / SECOND).toFixed(3)} s`;
  const step = Math.min((until - since) / 100, SECOND);
  const endDay = formatDay(until) === formatDay(since) ? "" : `${formatDay(until)} `;
  return `${formatClock(since, step)} to ${endDay}${formatClock(until, step)}`;
}

/**
 * With its day and its time zone.
 * @param {Span} span
 */
export function formatWindow(span, hasClock = true) {
  if (!hasClock) return formatSpan(span, false);
  const zone = new Intl.DateTimeFormat("en-US", {timeZoneName: "short"})
    .formatToParts(new Date(span[1] / 1e3)).find(part => part.type === "timeZoneName");
  return `${formatDay(span[0])} ${formatSpan(span)} ${zone ? zone.value : ""}`;
}

/** @param {Span} span */
export function formatLength([since, until]) {
  return formatDuration((until - since) * 1e3);
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
