/* The heat map: CPU use with time running up each column and then on to the next. A column is a second,
 * in cells of 20 ms, so what recurs or pauses within seconds makes a pattern. A longer range has columns
 * of a minute, an hour or a day. */
import {element, noticeOfSlot, setNotice} from "./dom.js";
import {seriesOfBreakdown} from "./series.js";
import {memo} from "./slot.js";
import {chooseSpan, followDrag} from "./span_input.js";
import {beginDrawing, onPixel, pointIn} from "./surface.js";
import {TimeScale} from "./time_scale.js";
import {hideTooltip, showTooltip} from "./tooltip.js";
import {DAY, HOUR, MINUTE, SECOND, formatDuration, formatSpan} from "./units.js";

/** The lengths of a column and of a cell. */
const HEAT_GRIDS = [[SECOND, 20e3], [MINUTE, SECOND], [HOUR, MINUTE], [DAY, HOUR]];
const MOST_HEAT_COLUMNS = 1560, HEAT_SHADES = 48;

/**
 * The hottest shade is not left to a single cell.
 * @param {Series} series
 */
function hottestLevel(series) {
  const levels = Float64Array.from(series.totals, (total, cell) => series.level(total, cell)).filter(Boolean).sort();
  return levels[Math.floor(levels.length * 0.995)] || 1;
}

export class HeatMap {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.canvas = element("heat");
    /** @type {Slot<Breakdown>} */
    this.slot = app.model.addSlot();
    this.seriesOf = memo(seriesOfBreakdown);
    this.scale = new TimeScale([0, 1]);
    /** @type {Series | null} */
    this.series = null;
    this.columnUsec = SECOND;
    this.paint = memo(this.paintCells.bind(this));
    this.canvas.addEventListener("pointerdown", press => this.press(press));
    this.canvas.addEventListener("pointermove", event => this.point(event));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("keydown", event => this.pressKey(event));
  }

  /**
   * The cell at a point, or the nearest.
   * @param {Series} series @param {{x: number, y: number}} point
   */
  cellAt(series, {x, y}) {
    const {columnUsec, scale} = this, up = Math.min(Math.max(1 - y / this.canvas.clientHeight, 0), 0.9999);
    const column = Math.floor(Math.min(scale.usec(x), scale.range[1] - 1) / columnUsec);
    return Math.min(Math.max(series.columnAt((column + up) * columnUsec), 0), series.count - 1);
  }

  /** @param {Series} series @param {number[]} cells @param {boolean} isSecond @param {boolean} replaces */
  choose(series, cells, isSecond, replaces) {
    const [first, last] = [Math.min(...cells), Math.max(...cells)]
      .map(cell => series.spanOf(Math.min(Math.max(cell, 0), series.count - 1)));
    chooseSpan(this.app, isSecond ? "before" : "span", [first[0], last[1]], replaces);
  }

  /** @param {PointerEvent} press */
  press(press) {
    const {series, app, canvas} = this, isSecond = press.shiftKey && !!app.state.span;
    if (!series || press.button) return;
    const start = this.cellAt(series, pointIn(canvas, press));
    followDrag(app, canvas, press,
      (point, isFirst) => this.choose(series, [start, this.cellAt(series, point)], isSecond, !isFirst),
      () => this.choose(series, [start], isSecond, false));
  }

  /** @param {KeyboardEvent} event */
  pressKey(event) {
    const {series} = this, {span} = this.app.state, rows = series ? this.columnUsec / series.step : 0;
    const by = {ArrowLeft: -rows, ArrowRight: rows, ArrowUp: 1, ArrowDown: -1}[event.key];
    if (!series || !by || event.altKey) return;
    event.preventDefault();
    const [first, last] = span ? [series.columnAt(span[0]), series.columnAt(span[1] - 1)] : [-by, -by];
    this.choose(series, [event.shiftKey && span ? first : first + by, last + by], false, !!span);
  }

  /** @param {PointerEvent} event */
  point(event) {
    const {series} = this, point = pointIn(this.canvas, event);
    if (!series || this.app.isDragging || point.x < this.scale.left) {
      hideTooltip();
      return;
    }
    const cell = this.cellAt(series, point), level = series.formatLevel(series.level(series.totals[cell], cell));
    showTooltip({title: formatSpan(series.spanOf(cell), series.hasClock), notes: [level], rows: []},
      event.clientX, event.clientY);
  }

  /**
   * A pixel for each cell.
   * @param {Series} series @param {number} columnUsec @param {Palette} palette
   */
  paintCells(series, columnUsec, palette) {
    const rows = columnUsec / series.step, first = Math.floor(series.origin / columnUsec);
    const skipped = (series.origin - first * columnUsec) / series.step, hottest = hottestLevel(series);
    const picture = document.createElement("canvas");
    const image = new ImageData(picture.width = Math.ceil((skipped + series.count) / rows), picture.height = rows);
    const shades = Array.from({length: HEAT_SHADES + 1}, (_, at) => [...palette.ofHeat(at / HEAT_SHADES), 255]);
    for (let cell = 0; cell < series.count; cell++) {
      if (!series.totals[cell]) continue;
      const shade = Math.min(Math.round(series.level(series.totals[cell], cell) / hottest * HEAT_SHADES), HEAT_SHADES);
      const place = cell + skipped;
      image.data.set(shades[shade], 4 * ((rows - 1 - place % rows) * image.width + Math.floor(place / rows)));
    }
    /** @type {CanvasRenderingContext2D} */ (picture.getContext("2d")).putImageData(image, 0, 0);
    return {picture, since: first * columnUsec, hottest};
  }

  draw() {
    const {app, slot} = this, {model, palette} = app, {range} = model;
    const [, cell] = HEAT_GRIDS.find(([column]) => range[1] - range[0] <= MOST_HEAT_COLUMNS * column) || HEAT_GRIDS[3];
    slot.ask("Breakdown", {...model.question(range), interval_ns: cell * 1e3}, model.whole.isLoading);
    setNotice(element("heat-holder"), noticeOfSlot(app, slot, "Reading the heat map…"), app.isStale(slot));
    const {context, height} = beginDrawing(this.canvas, palette), scale = this.scale = new TimeScale(range);
    const series = this.series = slot.value && this.seriesOf(slot.value, null);
    if (!series) return;
    const [columnUsec] = HEAT_GRIDS.find(([, own]) => own === series.step) || [series.step];
    const {picture, since, hottest} = this.paint(series, this.columnUsec = columnUsec, palette);
    context.save();
    context.beginPath();
    context.rect(scale.left, 0, scale.right - scale.left, height);
    context.clip();
    const columnWidth = columnUsec * scale.pixelsPerUsec;
    context.imageSmoothingEnabled = columnWidth * window.devicePixelRatio < 1;
    context.drawImage(picture, scale.left + (since - range[0]) * scale.pixelsPerUsec, 0,
      picture.width * columnWidth, height);
    scale.drawGaps(context, palette, series.gaps.filter(gap => gap.until_usec - gap.since_usec >= columnUsec), 0,
      height);
    app.spans.forEach((span, side) => this.outline(context, span, height,
      side < app.spans.length - 1 ? palette.before : palette.accent));
    context.restore();

    context.fillStyle = palette.muted;
    context.textAlign = "right";
    context.fillText(`+${formatDuration(columnUsec * 1e3).replace(/\.00?| 00m/, "")}`, scale.left - 8, 10);
    context.fillText("+0", scale.left - 8, height - 9);
    context.fillText(series.formatLevel(hottest), scale.left - 20, height / 2 - 20, scale.left - 24);
    context.fillText("0", scale.left - 20, height / 2 + 20);
    for (let at = 0; at < HEAT_SHADES; at++) {
      context.fillStyle = `rgb(${palette.ofHeat(at / HEAT_SHADES).join(" ")})`;
      context.fillRect(scale.left - 15, height / 2 + HEAT_SHADES / 2 - at, 7, 1);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {Span} span @param {number} height @param {string} colour */
  outline(context, [since, until], height, colour) {
    const {columnUsec, scale} = this;
    const [first, last] = [since, until - 1].map(usec => Math.floor(usec / columnUsec) * columnUsec);
    const [a, b, c, d] = [first, first + columnUsec, last, last + columnUsec].map(usec => onPixel(scale.x(usec)));
    const start = height * (1 - (since - first) / columnUsec), end = height * (1 - (until - last) / columnUsec);
    const corners = first === last ? [[a, start], [a, end], [d, end], [d, start]]
      : [[a, start], [a, 1], [c, 1], [c, end], [d, end], [d, height - 1], [b, height - 1], [b, start]];
    context.beginPath();
    for (const [x, y] of corners) context.lineTo(x, y);
    context.closePath();
    context.strokeStyle = colour;
    context.lineWidth = 2;
    context.stroke();
  }
}
