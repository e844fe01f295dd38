/* From instants to places on a panel. The axis, the heat map and the lanes share one, so they line up. */
import {element} from "./dom.js";
import {hatch} from "./surface.js";
import {DAY, HOUR, MINUTE, SECOND, formatClock} from "./units.js";

const RIGHT_MARGIN = 12, TICK_SPACING = 84;
const ROUND_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500].map(count => count * 1e3),
  ...[1, 2, 5, 10, 30].map(count => count * SECOND),
  ...[1, 2, 5, 10, 30].map(count => count * MINUTE),
  ...[1, 3, 6, 12].map(count => count * HOUR),
  ...[1, 2, 7, 14, 30, 61, 91, 183].map(count => count * DAY),
];

/** @param {number} least */
export function roundStep(least) {
  return ROUND_STEPS.find(step => step >= least) || 365 * DAY;
}

export class TimeScale {
  /** @param {Span} range */
  constructor(range) {
    this.range = range;
    this.left = parseFloat(getComputedStyle(document.body).getPropertyValue("--gutter"));
    this.right = Math.max(element("axis").clientWidth - RIGHT_MARGIN, this.left + 1);
    this.pixelsPerUsec = (this.right - this.left) / (range[1] - range[0]);
  }

  /**
   * Within the plot.
   * @param {number} usec
   */
  x(usec) {
    return Math.min(Math.max(this.left + (usec - this.range[0]) * this.pixelsPerUsec, this.left), this.right);
  }

  /**
   * Within the range.
   * @param {number} x
   */
  usec(x) {
    return Math.min(Math.max(this.range[0] + (x - this.left) / this.pixelsPerUsec, this.range[0]), this.range[1]);
  }

  /**
   * Round times of the browser's time zone.
   * @param {boolean} hasClock
   */
  ticks(hasClock) {
    const step = roundStep(TICK_SPACING / this.pixelsPerUsec), [since, until] = this.range;
    /** @param {number} usec */
    const offset = usec => hasClock ? new Date(usec / 1e3).getTimezoneOffset() * MINUTE : 0;
    const ticks = [];
    for (let local = Math.ceil((since - offset(since)) / step) * step; ; local += step) {
      let usec = local + offset(local + offset(since));
      if (hasClock && step >= 30 * DAY) {
        const date = new Date((usec + 15 * DAY) / 1e3);
        usec = new Date(date.getFullYear(), date.getMonth()).getTime() * 1e3;
      }
      if (usec > until) return ticks;
      const isDay = step >= DAY || (step >= MINUTE && local % DAY === 0);
      const label = !hasClock ? `${(usec / SECOND).toFixed(step < SECOND ? 3 : 0)} s`
        : isDay ? new Date(usec / 1e3).toLocaleDateString("en-US",
          step >= 30 * DAY ? {month: "short", year: "numeric"} : {month: "short", day: "numeric"})
          : formatClock(usec, step).slice(0, step >= MINUTE ? 5 : undefined);
      if (usec >= since) ticks.push({x: Math.round(this.x(usec)), label});
    }
  }

  /**
   * Hatches the time that was not recorded.
   * @param {CanvasRenderingContext2D} context @param {Palette} palette @param {Gap[]} gaps
   * @param {number} top @param {number} bottom
   */
  drawGaps(context, palette, gaps, top, bottom) {
    for (const gap of gaps) {
      if (gap.until_usec <= this.range[0] || gap.since_usec >= this.range[1]) continue;
      const x = this.x(gap.since_usec), width = Math.max(this.x(gap.until_usec) - x, 1);
      if (!gap.partial) hatch(context, palette.other, x, top, width, bottom - top);
      context.fillStyle = palette.warning;
      context.fillRect(x, bottom - 2, Math.max(width, 2), 2);
    }
  }

  /**
   * Fades what is outside the spans, and draws their edges.
   * @param {CanvasRenderingContext2D} context @param {App} app @param {number} top @param {number} bottom
   */
  drawSpans(context, {spans, palette}, top, bottom) {
    if (!spans.length) return;
    const edges = spans.map(span => span.map(usec => Math.round(this.x(usec))));
    context.fillStyle = palette.page;
    context.globalAlpha = 0.6;
    let from = this.left;
    for (const [start, end] of [...edges.slice().sort((a, b) => a[0] - b[0]), [this.right, 0]]) {
      if (start > from) context.fillRect(from, top, start - from, bottom - top);
      from = Math.max(from, end);
    }
    context.globalAlpha = 1;
    edges.forEach((pair, side) => {
      context.fillStyle = side < edges.length - 1 ? palette.before : palette.accent;
      for (const x of pair) context.fillRect(x - 0.5, top, 1, bottom - top);
    });
  }
}
