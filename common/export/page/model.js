/* Turns the state into questions, and their answers into what the panels draw.
 *
 * The cheapest question comes first: use over time, which stored totals answer. If that shows few
 * samples, all stacks of the range are fetched in slices, as a saved page has them, and a new span needs
 * no further question. Otherwise each span is asked for, and the axis gets its colours last. */
import {Choice} from "./choice.js";
import {KIND, frameOfKey} from "./profile.js";
import {Search} from "./search.js";
import {CANDIDATE_PARTS, seriesOfBreakdown, seriesOfScope, sumSlices} from "./series.js";
import {Slot, memo} from "./slot.js";
import {reshapeTree} from "./tree.js";
import {HOUR, SECOND} from "./units.js";

export const AXIS_COLUMNS = 400;
const MOST_SLICED_SAMPLES = 300e3, LONGEST_SLICED = HOUR;
/** With more, stacks are read for whole hours where there are enough of those. */
const MANY_SAMPLES = 4e6;
const FEWEST_HOURS = 6, COLOUR_COLUMNS = 130;

/** @param {Profile} profile @param {string[]} keys */
export function pathMasks(profile, keys) {
  return keys.map(key => profile.mask([frameOfKey(key)]));
}

/** @param {Profile} profile @param {Tree} tree @param {string[]} zoom @param {string[]} callers */
function makeScope(profile, tree, zoom, callers) {
  const top = tree.follow(pathMasks(profile, zoom));
  const mask = top < 0 ? new Uint8Array(tree.frameOf.length) : tree.endingWith(pathMasks(profile, callers), top);
  return {profile, tree, top, mask};
}

/** Each profile's tree as the state wants it, and the part of that which is zoomed in on. */
function scoper() {
  const tree = memo((/** @type {Profile} */ profile, /** @type {string} */ focus,
    /** @type {string[]} */ hide, /** @type {boolean} */ fold) => reshapeTree(profile, {focus, hide, fold}));
  // The whole is kept apart, since it takes longest and is often gone back to.
  const whole = memo(makeScope), part = memo(makeScope);
  return (/** @type {Profile} */ profile, /** @type {State} */ state) => {
    const callers = state.inverted && state.tab === "flame" ? state.callers : [];
    return (state.zoom.length || callers.length ? part : whole)(
      profile, tree(profile, state.focus, state.hide, state.fold), state.zoom, callers);
  };
}

/** @typedef {ReturnType<typeof makeScope>} Scope  `top` is -1 if the tree lacks the zoom. */

export class Model {
  /** @param {DataSource} source @param {() => void} onChange */
  constructor(source, onChange) {
    this.source = source;
    this.onChange = onChange;
    /** @type {Slot<any>[]} */
    this.slots = [];
    /** @type {Slot<Breakdown>} */
    this.whole = this.addSlot();
    /** @type {Slot<Breakdown>} */
    this.colours = this.addSlot();
    /** @type {Slot<Breakdown>} */
    this.marked = this.addSlot();
    /** @type {Slot<Profile>} */
    this.sliced = this.addSlot();
    /** @type {Slot<Profile>} */
    this.exact = this.addSlot();
    /**
     * The one that the choice comes from, or that stands in its way.
     * @type {Slot<unknown>}
     */
    this.choiceSlot = this.exact;

    /** @type {Catalog | null} */
    this.catalog = null;
    /** @type {Session | null} */
    this.session = null;
    /**
     * The recording, up to when the page last moved on.
     * @type {Span}
     */
    this.extent = [0, 1];
    /** @type {Span} */
    this.range = [0, 1];
    /**
     * The session and the filters, as parameters.
     * @type {CallParameters}
     */
    this.filters = {};
    /** @type {CallParameters} */
    this.measure = {};
    this.measureName = "";
    this.showsSizes = false;
    /** @type {Series | null} */
    this.series = null;
    /**
     * What the axis is drawn from, if that is a profile.
     * @type {Scope | null}
     */
    this.axisScope = null;
    /** @type {Choice | null} */
    this.choice = null;
    /** @type {Scope | null} */
    this.scope = null;
    /** @type {Search | null} */
    this.search = null;

    this.scopeOfSliced = scoper();
    this.scopeOfExact = scoper();
    this.makeChoice = memo((/** @type {Profile} */ profile, /** @type {Tree} */ tree,
      /** @type {Span[]} */ spans) => new Choice(profile, tree, spans));
    this.makeSearch = memo((/** @type {Profile} */ profile, /** @type {string} */ text) =>
      text.trim() ? new Search(profile, text) : null);
    this.seriesOfBreakdown = memo(seriesOfBreakdown);
    /** @type {WeakMap<Scope, Series | null>} */
    this.seriesOfScopes = new WeakMap();
    this.markSlices = memo((/** @type {Scope} */ {profile, tree, top, mask},
      /** @type {StackPattern} */ {direction, frames}) => {
      const path = frames.map(frame => profile.mask([frame]));
      const start = direction === "down" ? tree.follow(path) : top;
      if (start < 0) return null;
      const own = direction === "through" ? tree.through(path[0], start)
        : tree.endingWith(direction === "up" ? path : [], start);
      return sumSlices(profile, tree, start,
        direction === "through" ? own.map((bit, node) => bit & mask[node]) : own);
    });
  }

  /**
   * It is dropped after any turn in which nobody has asked it.
   * @returns {Slot<any>}
   */
  addSlot() {
    const slot = new Slot(this.source, this.onChange);
    this.slots.push(slot);
    return slot;
  }

  get isLoading() {
    return this.slots.some(slot => slot.isLoading);
  }

  get hasClock() {
    return this.series ? this.series.hasClock : !this.source.profile || this.source.profile.hasClock;
  }

  /**
   * The filters and a window.
   * @param {Span} span
   */
  question([since, until]) {
    return {...this.filters, since_usec: since, until_usec: until};
  }

  /** Takes up what has been recorded meanwhile. */
  moveOn() {
    const {session} = this;
    if (session) this.extent = [session.since_usec, Math.max(session.until_usec, session.since_usec + 1)];
  }

  /** @param {State} state */
  chooseSession(state) {
    const {sessions, session: usual} = this.catalog || {sessions: [], session: ""};
    const wanted = state.session || usual, earlier = this.session;
    this.session = sessions.find(({name}) => name === wanted) ||
      (state.session ? null : sessions[sessions.length - 1]) || null;
    if (this.session && (!earlier || earlier.name !== this.session.name)) {
      for (const slot of this.slots) slot.drop();
      this.moveOn();
    }
  }

  /** @param {State} state */
  chooseWindow(state) {
    const [first, end] = this.extent, length = this.source.profile ? Infinity : state.last * SECOND;
    const since = length < FEWEST_HOURS * HOUR ? end - length : Math.floor((end - length) / HOUR) * HOUR;
    this.range = state.range || [Math.max(since, first), end];
    /** @type {(text: string) => number[] | undefined} */
    const numbers = text => text ? text.split(",").map(Number) : undefined;
    /** @type {(text: string) => string[] | undefined} */
    const names = text => text ? [text] : undefined;
    this.filters = {
      session: this.catalog && this.catalog.hasDaemon && this.session ? this.session.name : undefined,
      services: names(state.service),
      units: names(state.unit),
      containers: names(state.container),
      pids: numbers(state.pid),
      tids: numbers(state.tid),
      frames: state.frames || undefined,
    };
    this.measure = state.measure === "cpu" ? {} : {[state.measure === "wakers" ? "wall" : state.measure]: true};
  }

  /**
   * Comes before the panels' turn.
   * @param {State} state @param {boolean} isDragging
   */
  begin(state, isDragging) {
    for (const slot of this.slots) slot.isWanted = false;
    this.chooseSession(state);
    // Another measure's picture would mislead even for a moment.
    if (this.measureName !== state.measure) for (const slot of [this.whole, this.sliced, this.exact]) slot.drop();
    this.measureName = state.measure;
    this.series = this.axisScope = this.choice = this.scope = this.search = null;
    if (!this.session) return;
    this.chooseWindow(state);
    if (state.page === "profile") this.updateProfile(state, isDragging);
  }

  finish() {
    for (const slot of this.slots) if (!slot.isWanted) slot.drop();
  }

  /** How many the range has. */
  get samples() {
    return this.whole.value ? this.whole.value.quality.samples : 0;
  }

  /** Whether its stacks are read in a moment. */
  get isQuick() {
    return this.samples <= MANY_SAMPLES;
  }

  /** @param {State} state @param {boolean} isDragging */
  updateProfile(state, isDragging) {
    const {whole, sliced, exact, range} = this, saved = this.source.profile;
    const detail = {...this.measure, wakers: state.measure === "wakers" || undefined,
      inline: state.inline || undefined};
    const spans = state.span && state.before ? [state.before, state.span] : [state.span || range];
    // What is held at the end of a span is not the sum of its slices, so the axis has sizes instead.
    const isMemory = this.showsSizes = !saved && ["memory", "heap"].includes(state.measure);
    const measure = isMemory ? {sizes: true, by: "service", limit: CANDIDATE_PARTS, tids: undefined} : this.measure;
    if (!saved) whole.ask("Breakdown", {...this.question(range), ...measure, columns: AXIS_COLUMNS});
    const isSmall = this.samples <= MOST_SLICED_SAMPLES && range[1] - range[0] <= LONGEST_SLICED && !isMemory;
    if (whole.isLoading && isSmall) sliced.wait();
    else if (whole.value && isSmall) sliced.ask("Stacks", {...this.question(range), ...detail, slices: true});

    const base = saved || (sliced.isWanted ? sliced.value : null);
    this.axisScope = base && this.scopeOfSliced(base, state);
    /** @param {Span} span */
    const isWholeSlices = span => !!base && base.snap(span).every((edge, at) => edge === span[at] ||
      (span[at] === range[at] && edge === base.window[at]));
    if (saved || (sliced.isWanted && (sliced.isLoading || !state.span || spans.every(isWholeSlices)))) {
      this.choiceSlot = sliced;
      this.scope = this.axisScope;
      if (sliced.isLoading && exact.value) this.keepExact(state);
    } else if (whole.error) {
      this.choiceSlot = whole;
    } else {
      this.choiceSlot = exact;
      if (whole.isLoading || isDragging) exact.wait();
      else this.askExact(spans, detail);
      this.scope = exact.value ? this.scopeOfExact(exact.value, state) : exact.isLoading ? this.axisScope : null;
    }
    if (this.scope) {
      this.choice = this.makeChoice(this.scope.profile, this.scope.tree, spans);
      this.search = this.makeSearch(this.scope.profile, state.search);
    }
    this.updateSeries();
  }

  /**
   * Goes on showing the last picture until the next has come.
   * @param {State} state
   */
  keepExact(state) {
    this.exact.wait();
    this.scope = this.exact.value && this.scopeOfExact(this.exact.value, state);
  }

  /** @param {Span[]} spans @param {CallParameters} detail */
  askExact(spans, detail) {
    if (spans.length === 1) {
      this.exact.ask("Stacks", {...this.question(spans[0]), ...detail});
      return;
    }
    const {session, ...filters} = this.filters;
    const [before, after] = spans.map(([since, until]) => ({session, since_usec: since, until_usec: until}));
    this.exact.ask("Diff",
      {before, after, ...filters, ...detail, sort: ["comm", "dso", "sym"], limit: 1, format: "stacks"});
  }

  /** For a question about the range that has to read stacks. */
  coarseQuestion() {
    const [since, until] = this.range;
    const byHours = !this.isQuick && until - since >= FEWEST_HOURS * HOUR;
    const columns = byHours ? Math.min(Math.ceil((until - since) / HOUR) + 2, COLOUR_COLUMNS) : COLOUR_COLUMNS;
    return {...this.question(this.range), ...this.measure, columns};
  }

  updateSeries() {
    const {whole, colours, axisScope} = this;
    if (axisScope) {
      this.series = this.seriesOfScopes.get(axisScope) || seriesOfScope(axisScope);
      this.seriesOfScopes.set(axisScope, this.series);
      return;
    }
    if (!whole.value) return;
    if (this.showsSizes) {
      this.series = this.seriesOfBreakdown(whole.value, whole.value);
      return;
    }
    if (!this.sliced.isWanted) {
      colours.ask("Breakdown", {...this.coarseQuestion(), by: "function", limit: CANDIDATE_PARTS},
        whole.isLoading || this.exact.isLoading);
    }
    const divided = colours.value && colours.value.event === whole.value.event ? colours.value : null;
    this.series = this.seriesOfBreakdown(whole.value, colours.isWanted ? divided : null);
  }

  /**
   * The part of each column of the series that is in some stacks; null while that is not known. Without
   * slices, it is that of all stacks through the pattern's last frame.
   * @param {StackPattern} pattern
   */
  mark(pattern, mustWait = false) {
    const {axisScope, series, marked, scope} = this;
    if (axisScope) return this.markSlices(axisScope, pattern);
    if (!series || !scope || this.showsSizes || this.exact.isLoading || this.colours.isLoading) return null;
    const {name} = pattern.frames[pattern.frames.length - 1];
    const isThread = scope.profile.named(name).every(id => scope.profile.frames[id].kind === KIND.thread);
    marked.ask("Breakdown", {...this.coarseQuestion(), [isThread ? "comms" : "under"]: [name]}, mustWait);
    if (marked.isLoading || !marked.value || !this.colours.value) return null;
    const {origin_usec: origin, interval_ns: interval} = this.colours.value, own = marked.value;
    return own.origin_usec === origin && own.interval_ns === interval
      ? series.shareOf(this.colours.value, own.whole) : null;
  }
}
