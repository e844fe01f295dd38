/* The front page: the findings, and each service's CPU, waits and memory over time. */
import {button, element, fill, make, noticeOfSlot, setNotice, setText, swatch} from "./dom.js";
import {filterOfService} from "./filters.js";
import {Findings} from "./findings.js";
import {AXIS_COLUMNS} from "./model.js";
import {seriesOfBreakdown} from "./series.js";
import {memo} from "./slot.js";
import {beginDrawing} from "./surface.js";
import {formatCount} from "./units.js";

/** Of the level of all services, so that a stray sample makes no tower. */
const LEAST_CHART_SHARE = 0.05;
const MOST_SERVICES = 40, SMALL_CHART_COLUMNS = 130;

/**
 * The time that held work up.
 * @param {Part} part
 */
function waitsOf({totals, runnable, blocked, idle}) {
  return runnable && blocked && idle ? totals.map((_, at) => runnable[at] + blocked[at] - idle[at]) : totals;
}

/** @typedef {{canvas: HTMLElement, series: Series, levels: number[], colour: string, top: number}} SmallChart */

export class FrontPage {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.findings = new Findings(app);
    this.measures = [
      {measure: "cpu", title: "CPU", absent: "", hint: ""},
      {measure: "wall", title: "Waiting", absent: "Not recorded", hint: "perfctl attach --off-cpu records waits."},
      {measure: "memory", title: "Memory", absent: "Not recorded", hint: ""},
    ].map(own => ({...own, slot: /** @type {Slot<Breakdown>} */ (app.model.addSlot()),
      seriesOf: memo(seriesOfBreakdown)}));
    /** @type {SmallChart[]} */
    this.charts = [];
  }

  /** Asks the cheapest first, and returns what the axis shows. */
  ask() {
    const {model} = this.app, [cpu, wall, memory] = this.measures;
    const question = {...model.question(model.range), by: "service", limit: MOST_SERVICES};
    cpu.slot.ask("Breakdown", {...question, columns: AXIS_COLUMNS});
    const reply = cpu.slot.value, findings = this.findings.draw(cpu.slot.isLoading);
    if (reply && reply.has_wall_time)
      wall.slot.ask("Breakdown", {...question, columns: SMALL_CHART_COLUMNS, wall: true}, cpu.slot.isLoading);
    if (reply)
      memory.slot.ask("Breakdown", {...question, columns: SMALL_CHART_COLUMNS, sizes: true}, cpu.slot.isLoading);
    return {series: reply && cpu.seriesOf(reply, reply), slot: cpu.slot, findings};
  }

  /** After the axis, whose colours it takes. */
  draw() {
    const {app, measures} = this, {palette, spans} = app, [{slot}] = measures, reply = slot.value;
    const parts = new Map(measures.flatMap(own => own.slot.value ? own.slot.value.parts : [])
      .map(part => [part.name, part]));
    const unmatched = reply && reply.quality.unmatched;
    setNotice(element("services-holder"), noticeOfSlot(app, slot, "Reading the totals…") ||
      (parts.size ? null : {kind: "empty", text: unmatched ? unmatched.message : "Nothing ran in this time."}),
    app.isStale(slot));
    setText(element("service-count"), reply && reply.part_count > reply.parts.length
      ? `The busiest ${reply.parts.length} of ${formatCount(reply.part_count)}` : "");
    const inputs = [palette, String(spans), ...measures.flatMap(own => [own.slot.value, own.slot.isLoading])];
    fill(element("services"), inputs, () => {
      this.charts = [];
      const head = make("div", "service head", make("span", "", "Service"),
        ...measures.map(({title}) => make("span", "", title)));
      return parts.size ? [head, ...[...parts.values()].map(part => this.makeRow(part))] : [];
    });
    for (const chart of this.charts) this.drawChart(chart);
  }

  /** @param {Part} service */
  makeRow(service) {
    const {app} = this, {palette} = app, colour = palette.ofParts.get(`${service.name}\t`) || palette.other;
    /** @param {string} measure */
    const open = measure => () =>
      app.set({...filterOfService(service), page: "profile", measure, zoom: [], callers: []});
    const name = Object.assign(button("", open("cpu"), swatch(colour), make("b", "", service.name)),
      {title: service.name});
    return make("div", "service", name, ...this.measures.map(({measure, title, absent, hint, slot, seriesOf}) => {
      const reply = slot.value, part = reply && reply.parts.find(own => own.name === service.name);
      if (!reply || !part) {
        const isFailure = slot.error && slot.error.kind !== "NotSupported";
        const text = slot.isLoading ? "…" : reply ? "None" : isFailure ? "Failed" : absent;
        return Object.assign(make("span", "absent", text),
          {title: slot.error ? slot.error.message : reply ? "" : hint});
      }
      const series = seriesOf(reply, measure === "cpu" ? reply : null), canvas = make("canvas", "");
      const least = LEAST_CHART_SHARE * Math.max(...waitsOf(reply.whole).map((value, at) => series.level(value, at)));
      const levels = waitsOf(part).map((value, column) => series.level(value, column));
      this.charts.push({canvas, series, levels, top: Math.max(...levels, least),
        colour: measure === "cpu" ? colour : measure === "wall" ? palette.parts[6] : palette.parts[3]});
      const [since, until] = app.spans[app.spans.length - 1] || series.window;
      const columns = [...levels.keys()].filter(at => series.spanOf(at)[1] > since && series.spanOf(at)[0] < until);
      /** @type {(value: (column: number) => number) => number} */
      const sum = value => columns.reduce((all, column) => all + value(column), 0);
      const level = series.unit === "bytes" ? levels[columns[columns.length - 1]] || 0
        : sum(at => levels[at] * series.seconds[at]) / sum(at => series.seconds[at]) || 0;
      const text = series.formatLevel(level);
      return Object.assign(button("", open(measure), canvas, make("span", "amount", text)), {title:
        `${title} of ${service.name}: ${text} ${series.unit === "bytes" ? "at the end" : "on average"}, and at most ` +
        series.formatLevel(Math.max(...levels))});
    }));
  }

  /**
   * Each has its own scale, so that a small service shows its shape too.
   * @param {SmallChart} chart
   */
  drawChart({canvas, series, levels, colour, top}) {
    const {palette, model: {range}} = this.app, {context, width, height} = beginDrawing(canvas, palette);
    /** @param {number} usec */
    const x = usec => (usec - range[0]) / (range[1] - range[0]) * width;
    const edge = new Path2D();
    levels.forEach((level, column) => {
      const [since, until] = series.spanOf(column), y = height - 0.5 - level / (top || 1) * (height - 2);
      if (!column) edge.moveTo(x(since), y);
      edge.lineTo(x(column === levels.length - 1 ? until : (since + until) / 2), y);
    });
    const area = new Path2D(edge);
    area.lineTo(x(series.window[1]), height);
    area.lineTo(x(series.window[0]), height);
    context.fillStyle = context.strokeStyle = colour;
    context.stroke(edge);
    context.globalAlpha = 0.3;
    context.fill(area);
    context.globalAlpha = 1;
    for (const gap of series.gaps.filter(own => !own.partial))
      context.clearRect(x(gap.since_usec), 0, x(gap.until_usec) - x(gap.since_usec), height);
  }
}
