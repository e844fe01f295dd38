/* The flame graph of the choice, from the threads down or inverted. */
import {button, element, fill, make} from "./dom.js";
import {formatVerdict} from "./figures.js";
import {FlameGraph} from "./flame_graph.js";
import {functionRows} from "./functions_tab.js";
import {pathMasks} from "./model.js";
import {frameOfKey} from "./profile.js";
import {memo} from "./slot.js";
import {DownView, UpView, followPath} from "./views.js";

const LISTED_CHANGES = 5;

export class FlameTab {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.host = element("flame-tab");
    this.graph = new FlameGraph(app, element("flame"), "Flame graph", this);
    this.downView = memo((/** @type {Choice} */ choice) => new DownView(choice, 0, [0]));
    this.upView = memo((/** @type {Choice} */ choice, /** @type {number} */ top) =>
      new UpView(choice, 0, choice.leaves(top), false));
  }

  focus() {
    this.graph.canvas.focus({preventScroll: true});
  }

  /** @param {Box} box */
  open(box) {
    const {app} = this, {choice} = app.model;
    if (!choice) return;
    const path = box.path().map(({frame}) => choice.profile.keyOf(frame));
    app.cursorGraph = this.graph;
    app.chooseFunction(box.parent && choice.profile.frames[box.frame],
      app.state.inverted ? {callers: path} : {zoom: path, callers: []});
  }

  /** @param {Box} box @returns {StackPattern | null} */
  pattern(box) {
    const {model: {choice}, state} = this.app;
    return choice && box.parent
      ? {direction: state.inverted ? "up" : "down", frames: box.path().map(({frame}) => choice.profile.frames[frame])}
      : null;
  }

  /** @param {import("./details.js").Shown} shown @returns {import("./details.js").TabResult} */
  draw({choice, top, side, search, isChosen}) {
    const {app, graph} = this, {state} = app, keys = state.inverted ? state.callers : state.zoom;
    const view = state.inverted ? this.upView(choice, top) : this.downView(choice);
    const zoom = followPath(view, pathMasks(choice.profile, keys));
    if (!zoom || !zoom.amounts[side]) return {lacks: keys.length ? frameOfKey(keys[keys.length - 1]).name : ""};
    this.drawChanges(choice, top);
    graph.show({view, zoom, side, search, isChosen, isFlipped: state.flipped});
    return {figures: graph.cursor && graph.figuresOf(graph.cursor)};
  }

  /** @param {Choice} choice @param {number} top */
  drawChanges(choice, top) {
    const {app} = this, host = element("changes");
    host.hidden = !choice.compares;
    if (host.hidden) return;
    fill(host, [choice, top], () => {
      const changed = functionRows(choice, top).filter(row => row.ownChange && row.ownChange.isReal)
        .sort((a, b) => Math.abs(b.ownGrowth) - Math.abs(a.ownGrowth));
      const more = changed.length - LISTED_CHANGES;
      return [...changed.slice(0, LISTED_CHANGES).map(({frame, ownChange, ownGrowth}) => button("",
        () => app.chooseFunction(choice.profile.frames[frame]),
        make("b", ownGrowth > 0 ? "grew" : "shrank", ownChange ? formatVerdict(ownChange) : ""),
        make("span", "", choice.profile.frames[frame].name))),
      ...more > 0 ? [button("", () => app.set({tab: "functions"}), `${more} more`)] : [],
      ...changed.length ? [] : [make("div", "", "No function's own time changed beyond noise.")]];
    });
  }
}
