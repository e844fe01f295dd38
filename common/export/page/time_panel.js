/* All that is about time: the axis, the heat map, the lanes, and the bar below them. */
import {Axis} from "./axis.js";
import {button, element, fill, listen, make, noticeOfSlot, setEnabled, setNotice, setPressed, swatch} from "./dom.js";
import {HeatMap} from "./heat_map.js";
import {Lanes} from "./lanes.js";
import {frameOfKey} from "./profile.js";
import {memo} from "./slot.js";
import {SHORTEST_RANGE, panRange, toggleComparison, zoomIn, zoomRange} from "./span_input.js";
import {formatLength, formatSpan} from "./units.js";

export class TimePanel {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.axis = new Axis(app);
    this.heatMap = new HeatMap(app);
    this.lanes = new Lanes(app);
    this.patternOfZoom = memo((/** @type {string[]} */ keys) =>
      /** @type {StackPattern} */ ({direction: "down", frames: keys.map(frameOfKey)}));
    listen("earlier", () => panRange(app, -1));
    listen("later", () => panRange(app, 1));
    listen("zoom-in", () => zoomIn(app));
    listen("zoom-out", () => zoomRange(app, 3));
    listen("compare", () => toggleComparison(app));
  }

  /**
   * A profile with slices shows the zoom by itself. Otherwise only a question tells, which is not worth asking for
   * every frame that the pointer crosses.
   */
  findMarked() {
    const {model, state, pointed, isAtRest} = this.app;
    if (model.axisScope) return pointed && model.mark(pointed);
    const zoom = state.inverted && state.callers.length ? state.callers.slice(0, 1) : state.zoom;
    const pattern = pointed && isAtRest && model.isQuick ? pointed : zoom.length && this.patternOfZoom(zoom);
    return pattern ? model.mark(pattern, !isAtRest) : null;
  }

  /** @param {{series: Series | null, slot: Slot<unknown>, findings: Finding[]}} shown */
  draw({series, slot, findings}) {
    const {app} = this, {state, model} = app, saved = model.source.profile;
    const isProfile = state.page === "profile";
    element("time").hidden = !!saved && !saved.slices;
    element("heat-holder").hidden = !isProfile || !state.heat || !!saved;
    element("lanes-holder").hidden = !isProfile || !state.lanes || !!saved;
    if (element("time").hidden) return;
    this.axis.draw(series, isProfile ? this.findMarked() : null, findings);
    const notice = series ? null : noticeOfSlot(app, slot, "Reading the totals…");
    setNotice(element("axis-holder"), notice, app.isStale(slot));
    if (!element("heat-holder").hidden) this.heatMap.draw();
    if (!element("lanes-holder").hidden) this.lanes.draw();
    this.drawLegend(series);
    this.drawBar();
  }

  /** @param {Series | null} series */
  drawLegend(series) {
    const {app} = this, hasFunctions = app.state.page === "profile" && !app.model.showsSizes;
    fill(element("legend"), [series, app.palette], () => (series ? series.parts : []).map(({name, file}, at) => {
      const content = [swatch(this.axis.colours[at]), make("span", "", name)];
      const item = hasFunctions ? button("", () => app.chooseFunction({name, file}), ...content)
        : make("div", "", ...content);
      return Object.assign(item, {title: `${name} ${file}`});
    }));
  }

  drawBar() {
    const {spans, model: {range, extent, hasClock, session}} = this.app, shown = spans.length ? spans : [range];
    fill(element("span"), [String(shown), spans.length], () => shown.flatMap((span, at) => shown.length > 1
      ? [at ? " · " : "", make("b", at ? "after" : "before", at ? "After " : "Before "), formatSpan(span, hasClock)]
      : [`${formatSpan(span, hasClock)} · `, make("b", spans.length ? "after" : "", formatLength(span))]));
    const end = session ? session.until_usec : extent[1];
    setEnabled("earlier", range[0] > extent[0]);
    setEnabled("later", range[1] < end);
    setEnabled("zoom-out", range[0] > extent[0] || range[1] < end);
    setEnabled("zoom-in", range[1] - range[0] > SHORTEST_RANGE);
    setPressed(element("compare"), spans.length > 1);
  }
}
