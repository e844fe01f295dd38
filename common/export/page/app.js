/* The page as a whole. A change of the state or an answer asks for a turn, in which the model asks for
 * what is missing and every panel draws what there is. */
import {readAddress, writeAddress} from "./address.js";
import {Details} from "./details.js";
import {element, setNotice, setText} from "./dom.js";
import {Filters} from "./filters.js";
import {FrontPage} from "./front_page.js";
import {Header} from "./header.js";
import {addKeys} from "./keys.js";
import {Model} from "./model.js";
import {Palette} from "./palette.js";
import {TimePanel} from "./time_panel.js";
import {hideTooltip} from "./tooltip.js";

const POLL_MS = 1000, REST_MS = 400;
/** Browsers limit how often the address may be replaced. */
const ADDRESS_MS = 100;
/** While it follows the present, it moves on by at least this part of the range. */
const FOLLOW_SHARE = 1 / 400;

/** @param {string} [theme] Is kept, where the browser allows that. */
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("perfd-theme", theme);
    return localStorage.getItem("perfd-theme");
  } catch (error) {
    return null;
  }
}

export class App {
  /** @param {DataSource} source */
  constructor(source) {
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    const usualPalette = () => new Palette(storedTheme() ? storedTheme() === "dark" : prefersDark.matches);
    this.palette = usualPalette();
    this.model = new Model(source, () => this.change());
    this.state = this.readState();
    /**
     * The stacks of the frame that the pointer or the keys are on.
     * @type {StackPattern | null}
     */
    this.pointed = null;
    /** Neither the pointer nor the state has moved for a moment, so a dear question is worth asking. */
    this.isAtRest = true;
    /**
     * The graph that the keys or a click were last in.
     * @type {import("./flame_graph.js").FlameGraph | null}
     */
    this.cursorGraph = null;
    this.isDragging = false;
    /** Why the daemon or the server does not answer. */
    this.outage = "";
    this.timers = {frame: 0, address: 0, rest: 0};

    this.header = new Header(this);
    this.filters = new Filters(this);
    this.timePanel = new TimePanel(this);
    this.frontPage = new FrontPage(this);
    this.details = new Details(this);
    addKeys(this);
    document.body.classList.toggle("saved", !!source.profile);
    prefersDark.addEventListener("change", () => {
      this.palette = usualPalette();
      this.redraw();
    });
    window.addEventListener("popstate", () => {
      clearTimeout(this.timers.address);
      this.timers.address = 0;
      this.take(this.readState());
    });
    for (const type of ["keydown", "scroll"]) window.addEventListener(type, hideTooltip, true);
    new ResizeObserver(() => this.redraw()).observe(element("views"));
    window.addEventListener("resize", () => this.redraw());
  }

  /** A saved page has no more than its stacks. */
  readState() {
    const state = readAddress(location.hash);
    return this.model.source.profile ? {...state, page: "profile", tab: state.tab.replace("source", "flame")} : state;
  }

  /**
   * The earlier and the later of a comparison, or the one that is chosen, or none.
   * @returns {Span[]}
   */
  get spans() {
    const {span, before, page} = this.state, saved = this.model.source.profile;
    const spans = !span ? [] : before && page === "profile" ? [before, span] : [span];
    return saved ? spans.map(own => saved.snap(own)) : spans;
  }

  /** Whether all has been asked for, answered and drawn. */
  get isSettled() {
    return !this.timers.frame && !this.timers.address && !this.model.isLoading && !!(this.model.catalog || this.outage);
  }

  /** @param {Slot<unknown>} slot */
  isStale(slot) {
    return slot.isLoading && !this.state.follow;
  }

  /** @param {Partial<State>} changes @param {boolean} replaces  It makes no step of its own for Back. */
  set(changes, replaces = false) {
    const state = {...this.state, ...changes};
    if (state.tab !== this.state.tab || state.page !== this.state.page) this.pointed = null;
    if (writeAddress(state) === writeAddress(this.state)) return;
    if (!replaces) {
      this.flushAddress();
      history.pushState(null, "", writeAddress(state));
    } else if (!this.timers.address) {
      this.timers.address = setTimeout(() => this.flushAddress(), ADDRESS_MS);
    }
    this.take(state);
  }

  flushAddress() {
    if (this.timers.address) history.replaceState(null, "", writeAddress(this.state));
    clearTimeout(this.timers.address);
    this.timers.address = 0;
  }

  /** @param {State} state */
  take(state) {
    const earlier = this.state;
    this.state = state;
    // What had the focus may be about to go.
    if (state.page !== earlier.page || state.tab !== earlier.tab) this.details.wantsFocus = true;
    if (state.inverted !== earlier.inverted || state.focus !== earlier.focus) this.details.scrollBack();
    this.noteActivity();
    this.change();
  }

  /** @param {{name: string, file: string} | null} frame @param {Partial<State>} also */
  chooseFunction(frame, also = {}, replaces = false) {
    const {name, file} = frame || {name: "", file: ""}, isSame = name === this.state.sym && file === this.state.dso;
    this.set({sym: name, dso: file, ...isSame ? {} : {build: "", start: 0}, ...also}, replaces);
  }

  /** @param {import("./flame_graph.js").FlameGraph} graph @param {Box} box */
  moveCursor(graph, box) {
    const {choice} = this.model;
    this.cursorGraph = graph;
    if (choice && this.state.tab === "flame")
      this.chooseFunction(box.parent && choice.profile.frames[box.frame], {}, true);
    // A key that follows at once acts on this frame.
    this.draw();
  }

  /** @param {StackPattern | null} pattern */
  point(pattern) {
    this.pointed = pattern;
    this.noteActivity();
    this.redraw();
  }

  noteActivity() {
    this.isAtRest = false;
    clearTimeout(this.timers.rest);
    this.timers.rest = setTimeout(() => {
      this.isAtRest = true;
      if (!this.model.axisScope) this.redraw();
    }, REST_MS);
  }

  focusDetails() {
    this.details.wantsFocus = true;
    this.draw();
  }

  reset() {
    this.details.scrollBack();
    this.chooseFunction(null, {zoom: [], callers: [], focus: "", hide: [], search: "", span: null, before: null,
      finding: "", ...this.model.source.profile ? {range: null} : {}});
    this.redraw();
  }

  retry() {
    for (const slot of this.model.slots) slot.retry();
    this.redraw();
  }

  toggleTheme() {
    const {ofParts, parts} = this.palette;
    this.palette = new Palette(!this.palette.isDark);
    for (const [key, colour] of ofParts) this.palette.ofParts.set(key, this.palette.parts[parts.indexOf(colour)]);
    storedTheme(this.palette.isDark ? "dark" : "light");
    this.redraw();
  }

  /** Learns of sessions and their ends, and that the daemon or the server has gone or is back. */
  async poll() {
    const {model} = this, isFirst = !model.catalog, outage = this.outage;
    const known = JSON.stringify(model.catalog && model.catalog.sessions.map(({name, state}) => [name, state]));
    try {
      const {services, sessions} = model.catalog = await model.source.catalog();
      this.outage = "";
      if (outage) this.retry();
      if (isFirst && services && !location.hash) this.set({service: services[0]}, true);
      model.chooseSession(this.state);
      const {session, range, extent} = model;
      const isBehind = session && session.until_usec - extent[1] > (range[1] - range[0]) * FOLLOW_SHARE;
      if (this.state.follow && isBehind && !model.isLoading && !this.isDragging) {
        model.moveOn();
        this.redraw();
      }
      if (known !== JSON.stringify(sessions.map(({name, state}) => [name, state]))) this.redraw();
    } catch (error) {
      this.outage = error instanceof Error ? error.message : String(error);
    }
    if (outage !== this.outage) this.redraw();
    if (!model.source.profile) this.pollWhenSeen();
  }

  /** A tab that nobody sees gets no frames, and so asks nothing. */
  pollWhenSeen() {
    setTimeout(() => requestAnimationFrame(() => this.poll()), POLL_MS);
  }

  change() {
    hideTooltip();
    this.redraw();
  }

  redraw() {
    if (!this.timers.frame) this.timers.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const {model, state} = this, {body} = document;
    cancelAnimationFrame(this.timers.frame);
    this.timers.frame = 0;
    model.begin(state, this.isDragging);
    Object.assign(body.dataset, {page: state.page, tab: state.tab});
    element("connection").hidden = !this.outage;
    setText(element("connection"), `${this.outage} This page keeps trying.`);
    element("main").hidden = !model.session;
    element("nothing").hidden = !!model.session;
    const front = model.session && state.page === "services" ? this.frontPage.ask() : null;
    this.header.draw(front && this.frontPage.measures[0].slot.value && this.frontPage.measures[0].slot.value.quality);
    if (model.session) {
      this.filters.draw();
      this.timePanel.draw(front || {series: model.series, slot: model.whole, findings: []});
      (front ? this.frontPage : this.details).draw();
    } else {
      setNotice(element("nothing"), !model.catalog ? {kind: "loading", text: this.outage ? "" : "Connecting…"} : {
        kind: "empty",
        text: state.session ? `There is no session ${state.session}.`
          : "Nothing has been recorded yet. Start with perfctl attach, and it will appear here.",
      });
    }
    model.finish();
    body.classList.toggle("loading", model.isLoading && !state.follow);
  }
}
