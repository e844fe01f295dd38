/* Quantities in the units that people read, as perfctl prints them. Clock times are in the
 * browser's time zone. */

/** @param {number} count */
function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
function formatCounted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value */
function threeDigits(value) {
  return value.toFixed(Number(value < 9.995) + Number(value < 99.95));
}

/** @param {number} value */
function twoPlaces(value) {
  return String(value).padStart(2, "0");
}

/** @param {number} ns */
function formatDuration(ns) {
  if (ns < 1e3) return ns ? `${Math.round(ns)} ns` : "0 s";
  if (ns < 999.5e3) return `${threeDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${threeDigits(ns / 1e6)} ms`;
  if (ns < 119.5e9) return `${threeDigits(ns / 1e9)} s`;
  const seconds = Math.round(ns / 1e9), minutes = Math.round(ns / 60e9);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${twoPlaces(seconds % 60)}s`;
  return `${Math.floor(minutes / 60)}h ${twoPlaces(minutes % 60)}m`;
}

/** @param {number} bytes */
function formatSize(bytes) {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB"];
  let value = bytes / 1024, unit = 0;
  for (; value >= 1023.5 && unit + 1 < units.length; unit++) value /= 1024;
  return `${threeDigits(value)} ${units[unit]}`;
}

/** @param {number} amount @param {string} unit */
function formatAmount(amount, unit) {
  if (unit === "bytes") return formatSize(amount);
  return unit === "ns" ? formatDuration(amount) : formatCount(amount);
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {number} before @param {number} after */
function formatChange(before, after) {
  if (!before || !after) return before ? "gone" : after ? "new" : "+0.0%";
  return `${after < before ? "-" : "+"}${(100 * Math.abs(after / before - 1)).toFixed(1)}%`;
}

/** @param {number} usec */
function formatDay(usec) {
  const date = new Date(usec / 1e3);
  return `${date.getFullYear()}-${twoPlaces(date.getMonth() + 1)}-${twoPlaces(date.getDate())}`;
}

/**
 * With a fraction of a second if times `stepUsec` apart need one.
 * @param {number} usec @param {number} stepUsec
 */
function formatClock(usec, stepUsec) {
  const date = new Date(usec / 1e3);
  const clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoPlaces).join(":");
  const digits = Math.min(Math.ceil(6 - Math.log10(stepUsec)), 3);
  const fraction = String(date.getMilliseconds()).padStart(3, "0");
  return digits > 0 ? `${clock}.${fraction.slice(0, digits)}` : clock;
}

/** @param {Side["window"]} span */
function formatWindow(span) {
  const {since_usec: since, until_usec: until} = span;
  if (span.wall_clock === false) return "at an unknown time";
  const zone = new Intl.DateTimeFormat("en-US", {timeZoneName: "short"})
    .formatToParts(new Date(until / 1e3)).find(part => part.type === "timeZoneName");
  const endDay = formatDay(until) === formatDay(since) ? "" : `${formatDay(until)} `;
  return `${formatDay(since)} ${formatClock(since, 1e6)} to ${endDay}${formatClock(until, 1e6)} ` +
    (zone ? zone.value : "");
}
