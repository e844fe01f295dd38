/* Choosing time: dragging and adjusting spans, the keys that do the same, and moving the axis. */
import {pointIn} from "./surface.js";
import {roundStep} from "./time_scale.js";
import {HOUR} from "./units.js";

export const SHORTEST_RANGE = 20e3;
const SHORTEST_SPAN = 1e3;
const EDGE_PIXELS = 6, TOUCH_EDGE_PIXELS = 16, DRAG_PIXELS = 3;
/** A drag keeps to the columns if the range has so many, since those spans are quick to answer. */
const FEWEST_SNAPPED_COLUMNS = 60;

/** @param {App} app */
function grainOf({model: {series, range, source}}) {
  return series && (source.profile || (range[1] - range[0]) / series.step >= FEWEST_SNAPPED_COLUMNS)
    ? series.step : SHORTEST_SPAN;
}

/**
 * On the grain and within the range, and at least a grain long.
 * @param {App} app @param {number[]} edges
 */
function snapSpan(app, edges) {
  const grain = grainOf(app), {range} = app.model;
  const [low, high] = [Math.min(...edges), Math.max(...edges)];
  const last = Math.ceil(range[1] / grain) * grain;
  const since = Math.min(low <= range[0] ? Math.floor(range[0] / grain) * grain : Math.round(low / grain) * grain,
    last - grain);
  const until = Math.max(high >= range[1] ? last : Math.round(high / grain) * grain, since + grain);
  return /** @type {Span} */ ([Math.max(since, range[0]), Math.min(until, range[1])]);
}

/** @param {Span} span @param {number} by @param {Span} limits @returns {Span} */
function shiftWithin([since, until], by, limits) {
  const shift = Math.max(Math.min(by, limits[1] - until), limits[0] - since);
  return [since + shift, until + shift];
}

/**
 * The axis stops following, so that the span stays where it is.
 * @param {App} app @param {"span" | "before"} key @param {Span} span @param {boolean} replaces
 */
export function chooseSpan(app, key, span, replaces = false) {
  app.set({[key]: span, finding: "", ...app.state.follow ? {follow: false, range: app.model.range} : {}}, replaces);
}

/** @param {App} app @param {Span} wanted @param {Partial<State>} also @param {boolean} replaces */
export function chooseRange(app, wanted, also = {}, replaces = false) {
  const {extent, source: {profile}} = app.model, middle = (wanted[0] + wanted[1]) / 2;
  const shortest = profile && profile.slices ? 4 * profile.slices.step_usec : SHORTEST_RANGE;
  const length = Math.max(wanted[1] - wanted[0], shortest);
  const range = shiftWithin([middle - length / 2, middle + length / 2], 0, extent).map(Math.round);
  app.set({...also, range: [range[0], Math.min(range[1], extent[1])], follow: false}, replaces);
}

/**
 * Its edges are round, so that stored totals can answer.
 * @param {App} app @param {number} factor
 */
export function zoomRange(app, factor, centre = (app.model.range[0] + app.model.range[1]) / 2, replaces = false) {
  if (factor > 1) app.model.moveOn();
  const edges = app.model.range.map(edge => centre + (edge - centre) * factor), length = edges[1] - edges[0];
  const grain = length >= 12 * HOUR ? HOUR : roundStep(length / 100);
  chooseRange(app, /** @type {Span} */ (edges.map(edge => Math.round(edge / grain) * grain)), {}, replaces);
}

/** @param {App} app */
export function zoomIn(app) {
  const edges = app.spans.flat();
  if (!edges.length) zoomRange(app, 1 / 2);
  else chooseRange(app, [Math.min(...edges), Math.max(...edges)], app.spans.length > 1 ? {} : {span: null});
}

/** @param {App} app @param {number} direction */
export function panRange(app, direction) {
  app.model.moveOn();
  const {range, extent} = app.model;
  chooseRange(app, shiftWithin(range, direction * (range[1] - range[0]) / 2, extent));
}

/**
 * The second span starts as the time just before the first, or else just after.
 * @param {App} app
 */
export function toggleComparison(app) {
  const {range} = app.model;
  if (app.spans.length > 1) {
    app.set({before: null});
    return;
  }
  const span = app.spans[0] || snapSpan(app, [(range[0] + range[1]) / 2, range[1]]), length = span[1] - span[0];
  const isEarlier = span[0] - range[0] >= Math.min(length, range[1] - span[1]) && span[0] > range[0];
  const before = snapSpan(app, isEarlier ? [span[0] - length, span[0]] : [span[1], span[1] + length]);
  app.set({span, before, range: app.state.follow ? range : app.state.range, follow: false});
}

/**
 * Returns whether the key was for it. With Alt, it acts on the second span.
 * @param {App} app @param {KeyboardEvent} event
 */
export function moveSpanByKey(app, event) {
  const {range} = app.model, key = event.altKey && app.state.before ? "before" : "span";
  const whole = range[1] - range[0], span = app.state[key], grain = grainOf(app);
  const across = {ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity}[event.key];
  const factor = {ArrowUp: 1 / 2, ArrowDown: 2}[event.key];
  if (event.key === "Enter") zoomIn(app);
  if ((!across && !factor) || (event.altKey && key === "span")) return event.key === "Enter";
  let edges;
  if (!span) {
    const isAtEnd = event.key === "ArrowLeft" || event.key === "End";
    edges = isAtEnd ? [range[1] - whole / 8, range[1]] : [range[0], range[0] + whole / 8];
  } else if (!across) {
    edges = [span[0], span[0] + (span[1] - span[0]) * (factor || 1)];
  } else if (event.shiftKey || event.ctrlKey) {
    const by = across * Math.max((span[1] - span[0]) / 4, grain);
    edges = event.shiftKey ? [span[0], Math.max(span[1] + by, span[0] + 1)]
      : [Math.min(span[0] + by, span[1] - 1), span[1]];
  } else {
    edges = shiftWithin(span, across * Math.max(span[1] - span[0], grain), range);
  }
  chooseSpan(app, key, snapSpan(app, edges), !!span);
  return true;
}

/**
 * What a press there would take hold of, and the edges that a drag to an instant then gives.
 * @param {App} app @param {TimeScale} scale @param {PointerEvent} event @param {number} x
 * @returns {{key: "span" | "before", cursor: string, edges: (usec: number) => number[]}}
 */
function findGrip(app, scale, event, x) {
  const reach = event.pointerType === "touch" ? TOUCH_EDGE_PIXELS : EDGE_PIXELS, start = scale.usec(x);
  const held = event.shiftKey ? [] : app.spans.map((span, at) => (
    {span, key: /** @type {"span" | "before"} */ (at < app.spans.length - 1 ? "before" : "span")})).reverse();
  for (const {span, key} of held) {
    const [low, high] = span.map(usec => Math.abs(scale.x(usec) - x));
    if (Math.min(low, high) <= reach)
      return {key, cursor: "ew-resize", edges: usec => [usec, span[Number(low < high)]]};
  }
  for (const {span, key} of held) {
    if (start > span[0] && start < span[1])
      return {key, cursor: "grab", edges: usec => shiftWithin(span, usec - start, scale.range)};
  }
  const isSecond = event.shiftKey && app.spans.length && app.state.page === "profile";
  return {key: isSecond ? "before" : "span", cursor: "", edges: usec => [start, usec]};
}

/**
 * Follows one press until its end, as a single step of the browser's history.
 * @param {App} app @param {HTMLElement} canvas @param {PointerEvent} press
 * @param {(point: {x: number, y: number}, isFirst: boolean) => void} onMove @param {() => void} onClick
 */
export function followDrag(app, canvas, press, onMove, onClick) {
  const listening = new AbortController(), options = {signal: listening.signal};
  canvas.setPointerCapture(press.pointerId);
  canvas.addEventListener("pointermove", event => {
    const isFirst = !app.isDragging;
    if (isFirst && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < DRAG_PIXELS) return;
    app.isDragging = true;
    onMove(pointIn(canvas, event), isFirst);
  }, options);
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, () => {
      listening.abort();
      if (!app.isDragging && type === "pointerup") onClick();
      app.isDragging = false;
      app.redraw();
    }, options);
  }
}

/**
 * Lets the pointer choose spans on a canvas.
 * @param {App} app @param {HTMLElement} canvas @param {() => TimeScale} scaleNow
 */
export function addSpanDragging(app, canvas, scaleNow) {
  canvas.addEventListener("pointermove", event => {
    if (!event.buttons) canvas.style.cursor = findGrip(app, scaleNow(), event, pointIn(canvas, event).x).cursor;
  });
  canvas.addEventListener("pointerdown", press => {
    if (press.button) return;
    const scale = scaleNow(), grip = findGrip(app, scale, press, pointIn(canvas, press).x);
    followDrag(app, canvas, press,
      ({x}, isFirst) => chooseSpan(app, grip.key, snapSpan(app, grip.edges(scale.usec(x))), !isFirst),
      () => grip.cursor || app.set({span: null, before: null, finding: ""}));
  });
  let lastWheel = 0;
  canvas.addEventListener("wheel", event => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    if (event.timeStamp - lastWheel < 60) return;
    zoomRange(app, event.deltaY > 0 ? 1.4 : 1 / 1.4, scaleNow().usec(pointIn(canvas, event).x),
      event.timeStamp - lastWheel < 1000);
    lastWheel = event.timeStamp;
  }, {passive: false});
}
