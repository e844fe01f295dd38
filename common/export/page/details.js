/* The lower half of the profile: the tabs, and what the choice is narrowed to and adds up to. */
import {CallsTab} from "./calls_tab.js";
import {changeOf} from "./changes.js";
import {WALL_STATES} from "./choice.js";
import {button, element, fill, listen, make, noticeOfSlot, setNotice, setPressed, setText, swatch} from "./dom.js";
import {formatCompared, formatVerdict} from "./figures.js";
import {FlameTab} from "./flame_tab.js";
import {FunctionsTab, functionRows} from "./functions_tab.js";
import {frameOfKey} from "./profile.js";
import {Matches} from "./search.js";
import {memo} from "./slot.js";
import {SourceTab} from "./source_tab.js";
import {StatusBar} from "./status_bar.js";
import {SECOND, formatAmount, formatCounted, formatDuration, formatShare, formatWindow} from "./units.js";

/**
 * @typedef {object} Shown  What a tab draws.
 * @property {Choice} choice
 * @property {number} top  The node that is zoomed in on.
 * @property {number} side  Whose amounts give the widths.
 * @property {Matches | null} search
 * @property {Uint8Array} isChosen
 *
 * @typedef {object} TabResult
 * @property {import("./dom.js").Notice | null} [notice]
 * @property {string} [lacks]  The frame that is zoomed in on, if it has no samples.
 * @property {import("./figures.js").Figures | null} [figures]  For the status bar.
 * @property {Slot<unknown>} [slot]  What it waits for, if that is not the choice.
 */

const MEASURE_WORDS = new Map([
  ["wall", "wall time"],
  ["resident", "resident memory that was taken in this time and held at its end"],
  ["heap", "heap that was allocated in this time and held at its end"],
]);

export class Details {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.tabs = {
      flame: new FlameTab(app), functions: new FunctionsTab(app), calls: new CallsTab(app), source: new SourceTab(app),
    };
    this.statusBar = new StatusBar(app);
    /** The tab takes the focus as soon as it has something to show. */
    this.wantsFocus = false;
    this.findChosen = memo((/** @type {Profile} */ profile, /** @type {string} */ name, /** @type {string} */ file) =>
      profile.mask([{name, file}]));
    this.findMatches = memo((/** @type {Choice} */ choice, /** @type {Search} */ search,
      /** @type {number} */ top) => new Matches(choice, search, top));
    this.summarise = memo((/** @type {Choice} */ choice, /** @type {number} */ top,
      /** @type {Uint8Array} */ mask) => choice.sides.map((_, side) => choice.summarise(side, top, mask)));
    this.field = /** @type {HTMLInputElement} */ (element("search"));
    this.field.addEventListener("input", () => app.set({search: this.field.value}, !!app.state.search));
    listen("widths-before", () => app.set({widthsBefore: true}));
    listen("widths-after", () => app.set({widthsBefore: false}));
    listen("reset", () => app.reset());
  }

  get tab() {
    return this.tabs[/** @type {keyof Details["tabs"]} */ (this.app.state.tab)];
  }

  scrollBack() {
    this.tabs.flame.graph.mustScroll = true;
    this.tabs.functions.host.scrollTop = 0;
  }

  draw() {
    const {app, tab} = this, {state, model} = app, {choice, scope, search} = model;
    for (const own of Object.values(this.tabs)) own.host.hidden = own !== tab;
    if (this.field.value !== state.search) this.field.value = state.search;
    element("widths").hidden = !choice || !choice.compares || !["flame", "calls"].includes(state.tab);
    setPressed(element("widths-before"), state.widthsBefore);
    setPressed(element("widths-after"), !state.widthsBefore);
    setText(element("functions-button"), choice && choice.compares ? "Changes" : "Functions");

    /** @type {Shown | null} */
    const shown = choice && scope && scope.top >= 0 ? {
      choice, top: scope.top, side: state.widthsBefore ? 0 : choice.sides.length - 1,
      search: search && this.findMatches(choice, search, scope.top),
      isChosen: this.findChosen(choice.profile, state.sym, state.dso),
    } : null;
    this.drawCrumbs();
    this.drawSummary(shown);
    this.drawCaveat();
    const result = this.drawTab(shown), slot = result.slot || model.choiceSlot;
    const notice = result.lacks === undefined ? result.notice || null : this.explainEmptiness(result.lacks);
    setNotice(element("views"), notice && notice.kind === "empty" && app.isStale(slot) ? this.waitingNotice() : notice,
      app.isStale(slot));
    this.statusBar.draw(shown, notice ? null : result.figures || null);
    if (this.wantsFocus && !notice) tab.focus();
    if (!notice || notice.kind !== "loading") this.wantsFocus = false;
  }

  /** @returns {import("./dom.js").Notice} */
  waitingNotice() {
    const {samples} = this.app.model;
    return {kind: "loading", text: samples > 1e6 && !this.app.state.span
      ? `Reading the stacks of ${formatCounted(samples, "sample")}…` : "Reading the stacks…"};
  }

  /** @param {Shown | null} shown @returns {TabResult} */
  drawTab(shown) {
    const {app, tab} = this, {state, model} = app, zoomed = frameOfKey(state.zoom[state.zoom.length - 1] || "").name;
    if (tab instanceof SourceTab && state.sym) return tab.draw();
    if (!model.choice) {
      const waiting = this.waitingNotice();
      return {notice: noticeOfSlot(app, model.choiceSlot, waiting.text) || waiting};
    }
    if (!shown || !shown.choice.hasAny(shown.top)) return {lacks: zoomed};
    if (!state.sym && (tab instanceof SourceTab || tab instanceof CallsTab)) {
      const last = shown.choice.sides.length - 1;
      const [busiest] = functionRows(shown.choice, shown.top).slice().sort((a, b) => b.selves[last] - a.selves[last]);
      if (!busiest) return {lacks: zoomed};
      app.chooseFunction(shown.choice.profile.frames[busiest.frame], {}, true);
      return {notice: this.waitingNotice()};
    }
    return tab.draw(shown);
  }

  /** @param {string} name  Of the frame that has no samples; empty for all. @returns {import("./dom.js").Notice} */
  explainEmptiness(name) {
    const {app} = this, {state, model: {choice}} = app;
    const when = !choice || !choice.compares ? "in this span" : state.widthsBefore ? "before" : "after";
    if (name)
      return {kind: "empty", text: `${name} has no samples ${when}.`,
        action: ["Zoom out", () => app.set({zoom: [], callers: []})]};
    if (state.focus)
      return {kind: "empty", text: `${state.focus} has no samples ${when}.`,
        action: ["Show all", () => app.set({focus: ""})]};
    const {unmatched} = choice ? choice.profile.head.sides[0].quality : {unmatched: null};
    const isGap = choice && choice.profile.head.sides[0].quality.gaps.find(gap => !gap.partial &&
      gap.since_usec <= choice.sides[0].span[0] && gap.until_usec >= choice.sides[0].span[1]);
    return {kind: "empty", text: isGap ? `This span was not recorded: ${isGap.cause}.`
      : unmatched ? unmatched.message : `There are no samples ${when}.`};
  }

  /** A button for each thing that narrows the stacks, which undoes it. */
  drawCrumbs() {
    const {app} = this, {focus, hide, zoom, callers, inverted, tab} = app.state;
    /** @type {(label: string, name: string, changes: Partial<State>) => HTMLElement} */
    const chip = (label, name, changes) => Object.assign(
      button("", () => app.set(changes), label, make("b", "", name), "×"), {title: `${label} ${name}. Click to undo.`});
    /** @type {(keys: string[]) => string} */
    const ends = keys => [...new Set([keys[0], keys[keys.length - 1]])].map(key => frameOfKey(key).name).join(" › ");
    const up = inverted && tab === "flame" ? callers : [];
    fill(element("crumbs"), [JSON.stringify([focus, hide, zoom, up])], () => [
      ...focus ? [chip("Focus", focus, {focus: "", zoom: [], callers: []})] : [],
      ...hide.map(name => chip("Hidden", name, {hide: hide.filter(other => other !== name), zoom: [], callers: []})),
      ...zoom.length ? [chip("In", ends(zoom), {zoom: []})] : [],
      ...up.length ? [chip("Ending in", ends(up), {callers: []})] : []]);
  }

  /**
   * All of it is about what is zoomed in on.
   * @param {Shown | null} shown
   */
  drawSummary(shown) {
    const {state, palette, model: {scope, search}} = this.app, mask = scope && scope.mask;
    fill(element("summary"), [shown && shown.choice, mask, palette], () => {
      if (!shown || !mask) return [];
      const {choice} = shown, {head, isWall} = choice.profile, sums = this.summarise(choice, shown.top, mask);
      if (choice.compares) {
        const change = changeOf(choice, sums.map(({amount}) => amount));
        return ["Before ", make("b", "", formatCompared(choice, change.before)), " · After ",
          make("b", "", formatCompared(choice, change.after)), " · ",
          make("b", !change.isReal ? "" : change.after > change.before ? "grew" : "shrank", formatVerdict(change))];
      }
      const [{amount, samples, byState}] = sums, all = choice.amountBelow(0, 0);
      const share = amount < all ? ` (${formatShare(amount, all)})` : "";
      const what = MEASURE_WORDS.get(head.event) || (head.unit === "ns" ? "CPU time" : head.event);
      const whole = [make("b", "", formatAmount(amount, head.unit)), ` of ${what}${share}`];
      if (!isWall) return head.unit === "bytes" ? whole : [...whole, ` in ${formatCounted(samples, "sample")}`];
      return [...whole, ...WALL_STATES.map((name, state) =>
        make("span", "", swatch(palette.states[state]), `${name} `, make("b", "", formatDuration(byState[state]))))];
    });
    fill(element("matches"), [shown && shown.choice, mask, shown && shown.search, shown && shown.side], () => {
      if (!shown || !shown.search || !search || !mask) return [];
      const {choice, side, top} = shown;
      const amount = state.inverted && state.tab === "flame" && state.callers.length
        ? choice.summarise(side, top, mask, shown.search.mask).amount : shown.search.amounts[side];
      return search.problem ? [search.problem] : !amount ? ["No match"]
        : [make("b", "", formatShare(amount, this.summarise(choice, top, mask)[side].amount)), " matched"];
    });
  }

  /** Says where the figures are not quite those of the span that was asked for. */
  drawCaveat() {
    const {choice, source} = this.app.model, notes = [];
    if (choice) {
      const {head, isWall, hasClock} = choice.profile;
      const step = Math.max(...head.sides.map(side => side.window.resolution_ns || 0));
      if (isWall && choice.sides.some(({span}) => span[1] - span[0] < SECOND)) {
        notes.push("Waits under 100 ms, and the running between them, are averaged over up to a second. " +
          "This span shows that average.");
      }
      if (head.unit === "bytes" && source.profile && this.app.spans.length)
        notes.push("This is what was taken in the span and was still held at the end of the whole page's time.");
      if (step) notes.push(`Only totals for each ${step > 60e9 ? "hour" : "minute"} are kept of some of this time.`);
      if (source.profile && !source.profile.slices) {
        const windows = choice.sides.map(({span}, side) =>
          `${head.sides[side].title}: ${formatWindow(span, hasClock)}`);
        notes.push(windows.join(" → "));
      }
    }
    const caveat = element("caveat");
    caveat.hidden = !notes.length;
    caveat.classList.toggle("plain", !!source.profile && !source.profile.slices && notes.length === 1);
    setText(caveat, notes.join(" "));
  }
}
