/* A lane for each thread: its states over time, and an arrow from the thread that ended each wait. */
import {WALL_STATES} from "./choice.js";
import {button, element, fill, make, noticeOfSlot, setNotice, swatch} from "./dom.js";
import {seriesOfBreakdown} from "./series.js";
import {memo} from "./slot.js";
import {addSpanDragging, chooseSpan} from "./span_input.js";
import {beginDrawing, onPixel, pointIn} from "./surface.js";
import {TimeScale} from "./time_scale.js";
import {hideTooltip, shorten, showTooltip} from "./tooltip.js";
import {formatCount, formatDuration, formatShare, formatSpan} from "./units.js";

const LANE_HEIGHT = 22;
const LANE_STATES = [...WALL_STATES, "Waiting for work"];
const MOST_LANES = 100, LANE_COLUMNS = 500;
/** Those of the longest waits are drawn, and the one that is pointed at. */
const MOST_ARROWS = 24;

/**
 * In the order of LANE_STATES.
 * @param {Part} part @param {number} column
 */
function statesAt({totals, runnable, blocked, idle}, column) {
  return !runnable || !blocked || !idle ? [totals[column]] : [totals[column] - runnable[column] - blocked[column],
    runnable[column], blocked[column] - idle[column], idle[column]];
}

/** @param {Part} part @param {number} column */
function waitAt({waits = []}, column) {
  return waits.find(wait => column >= wait.first_column && column < wait.first_column + wait.columns);
}

export class Lanes {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.canvas = element("lanes");
    /** @type {Slot<Breakdown>} */
    this.slot = app.model.addSlot();
    this.seriesOf = memo(seriesOfBreakdown);
    this.scale = new TimeScale([0, 1]);
    /** @type {Series | null} */
    this.series = null;
    /** @type {Part[]} */
    this.threads = [];
    /** Where the pointer or the keys are. */
    this.lane = -1;
    this.column = -1;
    addSpanDragging(app, this.canvas, () => this.scale);
    for (const type of /** @type {const} */ (["pointermove", "pointerup"])) {
      this.canvas.addEventListener(type, event => {
        const {x, y} = pointIn(this.canvas, event);
        if (this.series && !app.isDragging)
          this.point(Math.floor(y / LANE_HEIGHT), this.series.columnAt(this.scale.usec(x)));
      });
    }
    this.canvas.addEventListener("pointerleave", event => event.pointerType === "touch" || this.point(-1, -1));
    this.canvas.addEventListener("blur", () => this.point(-1, -1));
    this.canvas.addEventListener("keydown", event => this.pressKey(event) && event.preventDefault());
  }

  /** @param {Series} series @param {PartWait} wait @returns {Span} */
  spanOfWait(series, wait) {
    return [series.spanOf(wait.first_column)[0], series.spanOf(wait.first_column + wait.columns - 1)[1]];
  }

  /** @param {KeyboardEvent} event */
  pressKey({key, altKey}) {
    const {series, threads} = this, lane = Math.max(this.lane, 0);
    if (!series || !threads.length || altKey) return false;
    const starts = (threads[lane].waits || []).map(wait => wait.first_column),
      wait = waitAt(threads[lane], this.column);
    const down = {ArrowUp: -1, ArrowDown: 1}[key], column = Math.max(this.column, 0);
    if (down) {
      this.lane = Math.min(Math.max(this.lane + down, 0), threads.length - 1);
      this.column = column;
      element("lane-names").children[this.lane].scrollIntoView({block: "nearest"});
      // After the scroll, which takes the tooltip away.
      requestAnimationFrame(() => this.point(this.lane, this.column));
    } else if (key === "ArrowRight" || key === "ArrowLeft") {
      const [next] = key === "ArrowRight" ? starts.filter(start => start > this.column)
        : starts.filter(start => start < this.column).reverse();
      this.point(lane, next === undefined ? column : next);
    } else if (key === "Enter" && wait) {
      chooseSpan(this.app, "span", this.spanOfWait(series, wait));
    } else {
      return false;
    }
    return true;
  }

  /** @param {number} lane @param {number} column */
  point(lane, column) {
    const {series} = this, thread = this.threads[lane];
    Object.assign(this, {lane, column});
    this.paint();
    if (!series || !thread || column < 0 || column >= series.count) {
      hideTooltip();
      return;
    }
    const span = series.spanOf(column), wait = waitAt(thread, column), notes = [formatSpan(span, series.hasClock)];
    if (wait) {
      const place = [wait.call && ` in ${wait.call}`, wait.caller && ` from ${wait.caller}`];
      notes.push(shorten(`Blocked for ${formatDuration(wait.total)}${place.filter(Boolean).join("")}`, 200),
        wait.waker_kind === "pending" ? "It is still waiting" : `Woken by ${wait.waker}`);
    }
    const rows = statesAt(thread, column).flatMap((amount, state) => !amount ? [] : [[
      make("span", "", swatch(this.app.palette.states[state]), LANE_STATES[state]),
      formatDuration(amount), formatShare(amount, (span[1] - span[0]) * 1e3)]]);
    const {left, top} = this.canvas.getBoundingClientRect();
    showTooltip({title: `${thread.name} ${thread.tid}`, notes, rows},
      left + this.scale.x(span[1]), top + (lane + 0.5) * LANE_HEIGHT);
  }

  draw() {
    const {app, slot} = this, {model} = app, whole = model.whole.value;
    const isTooLong = !!whole && (!model.isQuick || !!whole.window.resolution_ns);
    if (!isTooLong) {
      slot.ask("Breakdown", {...model.question(model.range), by: "thread", limit: MOST_LANES, columns: LANE_COLUMNS,
        wall: !!whole && whole.has_wall_time}, model.whole.isLoading);
    }
    const reply = isTooLong ? null : slot.value;
    this.series = reply && this.seriesOf(reply, null);
    this.threads = reply ? reply.parts : [];
    const empty = !isTooLong ? "No thread ran in this time."
      : whole && whole.window.resolution_ns ? "Only totals are kept of some of this time, and they have no threads."
        : "This range has too many samples for lanes. Zoom in on a span.";
    setNotice(element("lanes-holder"), (!isTooLong && noticeOfSlot(app, slot, "Reading the threads…")) ||
      (this.threads.length ? null : {kind: "empty", text: empty}), app.isStale(slot));
    const more = reply ? reply.part_count - reply.parts.length : 0;
    fill(element("lane-names"), [reply], () => [...this.threads.map(({name, tid}) => Object.assign(
      button("", () => app.set({tid: String(tid), zoom: [], callers: []}), make("span", "", name),
        make("small", "", String(tid))), {title: `Show only ${name} ${tid}`})),
    ...more ? [button("", () => element("open-filters").click(), `${formatCount(more)} more`)] : []]);
    fill(element("lane-states"), [reply && reply.event, app.palette], () => reply && reply.event === "wall"
      ? [...LANE_STATES.map((name, at) => make("div", "", swatch(app.palette.states[at]), name)),
        make("div", "", "· Waits under 100 ms are averaged over up to a second")]
      : [make("div", "", "These lanes have only samples. perfctl attach --off-cpu records waits and wakers.")]);
    this.canvas.style.height = `${(this.threads.length + Number(more > 0)) * LANE_HEIGHT}px`;
    this.paint();
  }

  paint() {
    const {app, series, threads} = this, {palette} = app, {context, width, height} = beginDrawing(this.canvas, palette);
    const scale = this.scale = new TimeScale(app.model.range);
    if (!series) return;
    const edges = Array.from({length: series.count}, (_, at) => series.spanOf(at).map(usec => onPixel(scale.x(usec))));
    const fullest = series.unit === "ns" ? 1
      : Math.max(...threads.map(({totals}) => Math.max(...totals.map((total, at) => series.level(total, at)))));
    threads.forEach((thread, lane) => {
      const bottom = (lane + 1) * LANE_HEIGHT - 3, room = LANE_HEIGHT - 5;
      context.fillStyle = palette.panel;
      if (lane % 2) context.fillRect(0, lane * LANE_HEIGHT, width, LANE_HEIGHT);
      edges.forEach(([left, right], column) => {
        let share = 0;
        statesAt(thread, column).forEach((amount, state) => {
          if (!amount) return;
          const low = onPixel(bottom - share * room);
          share = Math.min(share + series.level(amount, column) / fullest, 1);
          const high = Math.min(onPixel(bottom - share * room), state ? low : low - 1);
          context.fillStyle = palette.states[state];
          context.fillRect(left, high, right - left, low - high);
          share = Math.max(share, (bottom - high) / room);
        });
      });
    });
    scale.drawGaps(context, palette, series.gaps, 0, height);
    scale.drawSpans(context, app, 0, height);
    this.drawWakers(context, series);
  }

  /** @param {CanvasRenderingContext2D} context @param {Series} series */
  drawWakers(context, series) {
    const {threads, scale, app: {palette}} = this, laneOf = new Map(threads.map(({tid}, lane) => [tid, lane]));
    const pointed = threads[this.lane] && waitAt(threads[this.lane], this.column);
    // A wait that is a small part of its columns has no place in them that an arrow could show.
    const arrows = threads.flatMap(({waits = []}, lane) => waits.map(wait => ({wait, lane}))).filter(({wait}) =>
      laneOf.has(wait.waker_tid) && (wait === pointed || wait.total > wait.columns * series.step * 300));
    context.strokeStyle = context.fillStyle = palette.text;
    arrows.sort((a, b) => b.wait.total - a.wait.total);
    for (const {wait, lane} of arrows.filter((arrow, at) => at < MOST_ARROWS || arrow.wait === pointed)) {
      const x = Math.round(scale.x(this.spanOfWait(series, wait)[1])) - 0.5;
      const from = ((laneOf.get(wait.waker_tid) || 0) + 0.5) * LANE_HEIGHT,
        way = Math.sign((lane + 0.5) * LANE_HEIGHT - from);
      const to = (lane + 0.5) * LANE_HEIGHT;
      context.globalAlpha = wait === pointed ? 1 : 0.55;
      context.fillRect(x - 0.5, from, 1, to - from);
      context.beginPath();
      context.arc(x, from, 2, 0, 2 * Math.PI);
      context.moveTo(x, to + way * 2);
      context.lineTo(x - 3.5, to - way * 5);
      context.lineTo(x + 3.5, to - way * 5);
      context.fill();
    }
    context.globalAlpha = 1;
    if (!threads[this.lane] || this.column < 0 || this.column >= series.count) return;
    const [left, right] = (pointed ? this.spanOfWait(series, pointed) : series.spanOf(this.column))
      .map(usec => Math.round(scale.x(usec)));
    context.strokeRect(left - 0.5, this.lane * LANE_HEIGHT + 1.5, right - left, LANE_HEIGHT - 4);
  }
}
