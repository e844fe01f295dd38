/* One function, with its callers above it and its callees below. */
import {element} from "./dom.js";
import {FlameGraph} from "./flame_graph.js";
import {memo} from "./slot.js";
import {DownView, UpView} from "./views.js";

export class CallsTab {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.host = element("calls-tab");
    this.callers = new FlameGraph(app, element("callers"), "Callers", this);
    this.callees = new FlameGraph(app, element("callees"), "Callees", this);
    this.makeViews = memo((/** @type {Choice} */ choice, /** @type {number} */ top,
      /** @type {Uint8Array} */ isChosen) => {
      const {tree} = choice, nodes = tree.outermost(isChosen, top).filter(node => choice.hasAny(node));
      const callees = Array.from(nodes);
      const frame = tree.frameOf[nodes[0]];
      this.callers.mustScroll = this.callees.mustScroll = true;
      this.callers.cursor = this.callees.cursor = null;
      return nodes.length
        ? {up: new UpView(choice, frame, nodes, true), down: new DownView(choice, frame, callees)}
        : null;
    });
  }

  focus() {
    this.callees.canvas.focus({preventScroll: true});
  }

  /** @param {Box} box */
  open(box) {
    const {choice} = this.app.model;
    if (choice) this.app.chooseFunction(choice.profile.frames[box.frame]);
  }

  /** @param {Box} box @returns {StackPattern | null} */
  pattern(box) {
    const {choice} = this.app.model;
    return choice && {direction: "through", frames: [choice.profile.frames[box.frame]]};
  }

  /** @param {import("./details.js").Shown} shown @returns {import("./details.js").TabResult} */
  draw({choice, top, side, search, isChosen}) {
    const {app} = this, views = this.makeViews(choice, top, isChosen);
    if (!views || !views.down.root.amounts[side])
      return {notice: {kind: "empty", text: `${app.state.sym} has no samples here.`}};
    this.callers.show({view: views.up, zoom: views.up.root, side, search, isChosen, isFlipped: true, hidesRoot: true});
    this.callees.show({view: views.down, zoom: views.down.root, side, search, isChosen, isFlipped: false});
    const graph = app.cursorGraph === this.callers ? this.callers : this.callees;
    return {figures: graph.cursor && graph.cursor.parent && graph.figuresOf(graph.cursor)};
  }
}
