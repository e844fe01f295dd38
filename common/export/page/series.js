/* Use over time, in equal columns, from a Breakdown or from the slices of a profile. */
import {recordedUsec, wallStates} from "./choice.js";
import {KIND, isFunction} from "./profile.js";
import {cellsBelow} from "./stack_ends.js";
import {SECOND, formatCount, formatSize, threeDigits} from "./units.js";

export const COLOURED_PARTS = 8;
/** Of those, so many go by their total and the rest by their highest column. */
const STEADY_PARTS = 5;
export const CANDIDATE_PARTS = 48;

/** @typedef {{name: string, file: string, values: ArrayLike<number>}} SeriesPart */

/**
 * Keeps those that tell most: a short burst may be small in the whole.
 * @param {SeriesPart[]} parts
 */
function chooseParts(parts) {
  const peaks = new Map(parts.map(part => [part, Math.max(...Array.from(part.values))]));
  const bursts = parts.slice(STEADY_PARTS).sort((a, b) => (peaks.get(b) || 0) - (peaks.get(a) || 0));
  return [...parts.slice(0, STEADY_PARTS), ...bursts].slice(0, COLOURED_PARTS);
}

export class Series {
  /**
   * @param {number} origin @param {number} step @param {ArrayLike<number>} totals
   * @param {{window: TimeWindow, event?: string, unit?: string, marks: Mark[], quality: Quality}} about
   */
  constructor(origin, step, totals, {window, event, unit, marks, quality}) {
    this.origin = origin;
    this.step = step;
    this.totals = totals;
    this.count = totals.length;
    /** @type {Span} */
    this.window = [window.since_usec, window.until_usec];
    this.hasClock = window.wall_clock !== false;
    this.unit = unit || "ns";
    this.isWall = event === "wall";
    this.marks = marks;
    this.gaps = quality.gaps;
    /** What is zoomed in on, which the parts divide. */
    this.shown = totals;
    /** @type {SeriesPart[]} */
    this.parts = [];
    /** The parts are known only for steps of this length. */
    this.partsStep = step;
    // A sliver of a column, at an edge or a gap, would make a tower of one sample.
    const least = Math.min(step, this.window[1] - this.window[0]) / 2;
    this.seconds = Float64Array.from({length: this.count},
      (_, column) => Math.max(recordedUsec(this.spanOf(column), this.gaps), least) / SECOND);
  }

  /** @param {number} column @returns {Span} */
  spanOf(column) {
    const since = this.origin + column * this.step;
    return [Math.max(since, this.window[0]), Math.min(since + this.step, this.window[1])];
  }

  /**
   * It may be beyond either end.
   * @param {number} usec
   */
  columnAt(usec) {
    return Math.floor((usec - this.origin) / this.step);
  }

  /**
   * What is drawn: CPUs or threads, bytes, or events a second.
   * @param {number} value @param {number} column
   */
  level(value, column) {
    return this.unit === "bytes" ? value : value / this.seconds[column] / (this.unit === "ns" ? 1e9 : 1);
  }

  /** @param {number} level */
  formatLevel(level) {
    if (this.unit === "bytes") return formatSize(level);
    if (this.unit !== "ns") return `${formatCount(level)}/s`;
    const number = level > 0 && level < 0.005 ? "<0.01" : String(Number(threeDigits(level)));
    return `${number} ${this.isWall ? "thread" : "CPU"}${number === "1" ? "" : "s"}`;
  }

  /**
   * Divides its columns as a coarser series divides its own.
   * @param {Breakdown} coarse @param {Part} part
   */
  shareOf(coarse, part) {
    return Float64Array.from(this.totals, (total, column) => {
      const at = Math.floor((this.spanOf(column)[0] - coarse.origin_usec) / (coarse.interval_ns / 1e3));
      return total * (part.totals[at] / coarse.whole.totals[at] || 0);
    });
  }
}

/** @param {Breakdown} reply @param {Breakdown | null} divided  The same time, by function or service. */
export function seriesOfBreakdown(reply, divided) {
  const series = new Series(reply.origin_usec, reply.interval_ns / 1e3, reply.whole.totals, reply);
  if (divided) {
    series.partsStep = Math.max(divided.interval_ns / 1e3, series.step);
    series.parts = chooseParts(divided.parts.map(
      part => ({name: part.name, file: part.dso || "", values: series.shareOf(divided, part)})));
  }
  return series;
}

/** @type {WeakMap<Tree, Int32Array>} */
const leavesOfTrees = new WeakMap();

/**
 * The frame that each node's time goes by. For a wait that is the call that waited.
 * @param {Profile} profile @param {Tree} tree
 */
function leafFrames(profile, tree) {
  const {frameOf, parentOf} = tree, {frames} = profile;
  let leaves = profile.isWall ? leavesOfTrees.get(tree) : frameOf;
  if (leaves) return leaves;
  leavesOfTrees.set(tree, leaves = frameOf.slice());
  const states = wallStates(profile, tree);
  for (let node = 1; node < frameOf.length; node++) {
    let at = parentOf[node];
    if (states[at]) {
      leaves[node] = leaves[at];
    } else if (frames[frameOf[node]].kind === KIND.blocked) {
      while (at && frames[frameOf[at]].kind === KIND.kernel) at = parentOf[at];
      if (isFunction(frames[frameOf[at]])) leaves[node] = frameOf[at];
    }
  }
  return leaves;
}

/**
 * For each slice, the amount of the stacks in a mask of nodes of a subtree, or of all.
 * @param {Profile} profile @param {Tree} tree @param {number} top @param {Uint8Array | null} mask
 */
export function sumSlices(profile, tree, top, mask) {
  const {cells: {node, column, amount}, slices} = profile, {nodeOfOriginal} = tree;
  const sums = new Float64Array(slices ? slices.count : 1);
  for (let [cell, end] = cellsBelow(profile, tree, top); cell < end; cell++) {
    if (!mask || mask[nodeOfOriginal ? nodeOfOriginal[node[cell]] : node[cell]])
      sums[column[cell]] += amount[cell];
  }
  return sums;
}

/** @type {WeakMap<Profile, Float64Array>} */
const totalsOfProfiles = new WeakMap();

/** @param {import("./model.js").Scope} scope  The stacks that are shown. */
export function seriesOfScope({profile, tree, top, mask}) {
  const {slices, frames, cells: {node, column, amount}, head} = profile;
  if (!slices) return null;
  const totals = totalsOfProfiles.get(profile) || sumSlices(profile, tree, 0, null);
  totalsOfProfiles.set(profile, totals);
  const series = new Series(slices.origin_usec, slices.step_usec, totals,
    {...head.sides[0], event: head.event, unit: head.unit, marks: slices.marks});

  const leaves = leafFrames(profile, tree), {nodeOfOriginal} = tree;
  const shown = series.shown = new Float64Array(slices.count), byFrame = new Float64Array(frames.length);
  const [first, end] = cellsBelow(profile, tree, top), frameOfCell = new Int32Array(end - first);
  for (let cell = first; cell < end; cell++) {
    const own = nodeOfOriginal ? nodeOfOriginal[node[cell]] : node[cell];
    if (own < 0 || !mask[own]) continue;
    shown[column[cell]] += amount[cell];
    byFrame[frameOfCell[cell - first] = leaves[own]] += amount[cell];
  }
  byFrame[0] = 0;
  const least = byFrame.slice().sort()[Math.max(frames.length - CANDIDATE_PARTS, 0)];
  const largest = [...frames.keys()].filter(frame => byFrame[frame] && byFrame[frame] >= least)
    .sort((a, b) => byFrame[b] - byFrame[a]).slice(0, CANDIDATE_PARTS);
  const rowOf = new Int32Array(frames.length), rows = new Float64Array((largest.length + 1) * slices.count);
  largest.forEach((frame, index) => rowOf[frame] = (index + 1) * slices.count);
  for (let cell = first; cell < end; cell++) rows[rowOf[frameOfCell[cell - first]] + column[cell]] += amount[cell];
  series.parts = chooseParts(largest.map(
    frame => ({...frames[frame], values: rows.subarray(rowOf[frame], rowOf[frame] + slices.count)})));
  return series;
}
