/* The time axis: use over time, coloured by its largest parts, with marks, gaps, findings and spans. */
import {element, make, swatch} from "./dom.js";
import {addSpanDragging, moveSpanByKey} from "./span_input.js";
import {beginDrawing, fitText, onPixel, pointIn} from "./surface.js";
import {TimeScale} from "./time_scale.js";
import {hideTooltip, shorten, showTooltip} from "./tooltip.js";
import {formatDay, formatDuration, formatShare, formatSpan} from "./units.js";

const RULER_HEIGHT = 22, HEADROOM = 16;

/**
 * The next round number, so that half of it is round too.
 * @param {number} level @param {string} unit
 */
function roundLevel(level, unit) {
  if (unit === "bytes") return 2 ** Math.ceil(Math.log2(level));
  const power = 10 ** Math.floor(Math.log10(level));
  return power * ([1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8].find(factor => factor * power * 1.04 >= level) || 10);
}

export class Axis {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.canvas = element("axis");
    this.scale = new TimeScale([0, 1]);
    /** @type {Series | null} */
    this.series = null;
    /** @type {string[]} */
    this.colours = [];
    /**
     * The part of each column that is in the frame pointed at.
     * @type {ArrayLike<number> | null}
     */
    this.marked = null;
    /** @type {Finding[]} */
    this.findings = [];
    this.top = 1;
    addSpanDragging(app, this.canvas, () => this.scale);
    this.canvas.addEventListener("pointermove", event => this.point(event));
    this.canvas.addEventListener("pointerup", event => event.pointerType === "touch" && this.point(event));
    this.canvas.addEventListener("pointerleave", event => event.pointerType === "touch" || hideTooltip());
    this.canvas.addEventListener("keydown", event => moveSpanByKey(app, event) && event.preventDefault());
  }

  /** @param {PointerEvent} event */
  point(event) {
    const {x} = pointIn(this.canvas, event), {series, scale} = this;
    const column = series ? series.columnAt(scale.usec(x)) : -1;
    if (!series || this.app.isDragging || x < scale.left || column < 0 || column >= series.count) hideTooltip();
    else showTooltip(this.describe(series, column, x), event.clientX, event.clientY);
  }

  /** @param {Series} series @param {number} column @param {number} x @returns {Description} */
  describe(series, column, x) {
    const span = series.spanOf(column), total = series.totals[column], {scale} = this;
    /** @type {(since: number, until: number) => boolean} */
    const isHere = (since, until) => (since < span[1] && until >= span[0]) || Math.abs(scale.x(since) - x) < 4;
    /** @type {(label: string | Node, value: number) => (string | Node)[]} */
    const row = (label, value) => [label, series.formatLevel(series.level(value, column)), formatShare(value, total)];
    const parts = series.parts.map((part, at) => ({part, colour: this.colours[at]}))
      .filter(({part}) => part.values[column]).sort((a, b) => b.part.values[column] - a.part.values[column]);
    return {
      title: `${series.hasClock ? `${formatDay(span[0])} ` : ""}${formatSpan(span, series.hasClock)}`,
      notes: [
        ...series.marks.filter(mark => isHere(mark.time_usec, mark.time_usec)).map(mark => `Mark: ${mark.name}`),
        ...series.gaps.filter(gap => isHere(gap.since_usec, gap.until_usec))
          .map(gap => `${gap.partial ? "Partly" : "Not"} recorded: ${gap.cause}`),
        ...this.findings.filter(own => isHere(own.since_usec, own.until_usec)).map(own => own.summary),
        ...series.partsStep > series.step ? [`Shares are those of ${formatDuration(series.partsStep * 1e3)}.`] : [],
      ].slice(0, 8),
      rows: [row("All", total), ...series.shown[column] === total ? [] : [row("Zoomed in on", series.shown[column])],
        ...parts.map(({part, colour}) => row(make("span", "", swatch(colour), shorten(part.name, 60)),
          part.values[column]))],
    };
  }

  /** @param {Series | null} series @param {ArrayLike<number> | null} marked @param {Finding[]} findings */
  draw(series, marked, findings) {
    const {palette, model} = this.app, {context, width, height} = beginDrawing(this.canvas, palette);
    const scale = this.scale = new TimeScale(model.range);
    Object.assign(this, {series, marked, findings, colours: palette.colourParts(series ? series.parts : [])});
    context.fillStyle = palette.panel;
    context.fillRect(0, 0, width, RULER_HEIGHT);
    context.fillStyle = palette.line;
    context.fillRect(0, RULER_HEIGHT - 1, width, 1);
    for (const {x, label} of scale.ticks(model.hasClock)) {
      context.fillStyle = palette.grid;
      context.fillRect(x, RULER_HEIGHT, 1, height);
      context.fillStyle = palette.line;
      context.fillRect(x, 6, 1, RULER_HEIGHT - 6);
      context.fillStyle = palette.muted;
      if (x + 4 + context.measureText(label).width < width) context.fillText(label, x + 4, RULER_HEIGHT / 2);
    }
    if (model.hasClock)
      context.fillText(formatDay(model.range[0]).slice(scale.left < 100 ? 5 : 0), 12, RULER_HEIGHT / 2);
    if (series) this.drawSeries(context, series, height);
    scale.drawSpans(context, this.app, RULER_HEIGHT, height);
    if (series) this.drawMarks(context, series.marks, height);
    this.drawFindings(context);
    this.drawHandles(context, height);
  }

  /** @param {CanvasRenderingContext2D} context @param {Series} series @param {number} height */
  drawSeries(context, series, height) {
    const {scale, app: {palette}} = this;
    const first = Math.max(series.columnAt(scale.range[0]), 0);
    const end = Math.min(series.columnAt(scale.range[1] - 1) + 1, series.count);
    let highest = 0;
    for (let at = first; at < end; at++) highest = Math.max(highest, series.level(series.shown[at], at));
    this.top = roundLevel(highest || 1, series.unit);
    const pixelsPerLevel = (height - RULER_HEIGHT - HEADROOM) / this.top;
    context.textAlign = "right";
    for (const level of [this.top, this.top / 2]) {
      const y = Math.round(height - level * pixelsPerLevel), label = series.formatLevel(level);
      context.fillStyle = palette.grid;
      context.fillRect(scale.left, y, scale.right - scale.left, 1);
      context.fillStyle = palette.muted;
      context.fillText(label, scale.left - 8, y, scale.left - 12);
    }
    context.textAlign = "left";

    /** @type {(colour: string, values: ArrayLike<number>, floor?: Float64Array) => void} */
    const drawLayer = (colour, values, floor = new Float64Array(series.count)) => {
      context.fillStyle = colour;
      for (let at = first; at < end; at++) {
        if (!values[at]) continue;
        const [left, right] = series.spanOf(at).map(usec => onPixel(scale.x(usec)));
        const low = onPixel(height - floor[at]);
        floor[at] += series.level(values[at], at) * pixelsPerLevel;
        const high = Math.max(Math.min(onPixel(height - floor[at]), height - 1), RULER_HEIGHT);
        context.fillRect(left, high, Math.max(right - left, 0.5), low - high);
      }
    };
    context.globalAlpha = this.marked ? 0.3 : 1;
    if (series.shown !== series.totals) drawLayer(palette.grid, series.totals);
    drawLayer(palette.other, series.shown);
    const floor = new Float64Array(series.count);
    series.parts.forEach((part, at) => drawLayer(this.colours[at], part.values, floor));
    context.globalAlpha = 1;
    if (this.marked) drawLayer(palette.accent, this.marked);
    scale.drawGaps(context, palette, series.gaps, RULER_HEIGHT, height);
  }

  /** @param {CanvasRenderingContext2D} context @param {Mark[]} marks @param {number} height */
  drawMarks(context, marks, height) {
    const {scale, app: {palette}} = this;
    const shown = marks.filter(({time_usec: usec}) => usec >= scale.range[0] && usec <= scale.range[1]);
    context.fillStyle = palette.text;
    shown.forEach((mark, at) => {
      const x = Math.round(scale.x(mark.time_usec));
      const room = (at + 1 < shown.length ? scale.x(shown[at + 1].time_usec) : scale.right) - x - 14;
      for (let y = RULER_HEIGHT; y < height; y += 5) context.fillRect(x, y, 1, 3);
      context.beginPath();
      for (const [across, down] of [[0, 2], [7, 6], [0, 10]]) context.lineTo(x + across, RULER_HEIGHT + down);
      context.fill();
      if (room > 16) context.fillText(fitText(context, mark.name, Math.min(room, 160)), x + 10, RULER_HEIGHT + 7);
    });
  }

  /**
   * The most important is drawn last.
   * @param {CanvasRenderingContext2D} context
   */
  drawFindings(context) {
    const {scale, app: {palette}} = this;
    context.textAlign = "center";
    context.font = `bold 10px ${palette.family}`;
    for (let at = this.findings.length - 1; at >= 0; at--) {
      const left = scale.x(this.findings[at].since_usec), right = scale.x(this.findings[at].until_usec);
      context.fillStyle = palette.bad;
      context.fillRect(left, RULER_HEIGHT, Math.max(right - left, 2), 2);
      context.beginPath();
      context.arc((left + right) / 2, RULER_HEIGHT + 9, 7, 0, 2 * Math.PI);
      context.fill();
      context.fillStyle = palette.page;
      context.fillText(String(at + 1), (left + right) / 2, RULER_HEIGHT + 9.5);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {number} height */
  drawHandles(context, height) {
    const {spans, palette} = this.app, middle = (RULER_HEIGHT + height) / 2;
    context.textAlign = "center";
    context.font = `600 10px ${palette.family}`;
    spans.forEach((span, side) => {
      const [left, right] = span.map(usec => Math.round(this.scale.x(usec)));
      context.fillStyle = side < spans.length - 1 ? palette.before : palette.accent;
      context.fillRect(left, RULER_HEIGHT - 2, right - left, 3);
      for (const x of [left, right]) context.fillRect(x - 2.5, middle - 11, 5, 22);
      if (spans.length < 2) return;
      context.fillRect((left + right) / 2 - 23, RULER_HEIGHT, 46, 14);
      context.fillStyle = palette.page;
      context.fillText(side ? "After" : "Before", (left + right) / 2, RULER_HEIGHT + 7);
    });
  }
}
