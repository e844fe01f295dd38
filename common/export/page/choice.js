/* A tree, weighed for one span of time or for the two sides of a comparison. */
import {KIND} from "./profile.js";
import {cellsBelow, stackEndsOf} from "./stack_ends.js";

/**
 * @typedef {object} ChoiceSide
 * @property {Span} span
 * @property {number} first  Its columns.
 * @property {number} end
 * @property {Float64Array} sums  The amount of all ends of stacks before each.
 * @property {number} scale  What makes its amounts comparable.
 * @property {number} worth  One sample, so scaled.
 */

export const WALL_STATES = ["Running", "Runnable", "Blocked"];

/** @type {WeakMap<Tree, Uint8Array>} */
const statesOfTrees = new WeakMap();

/**
 * For each node, its place in WALL_STATES.
 * @param {Profile} profile @param {Tree} tree
 */
export function wallStates({frames}, tree) {
  let states = statesOfTrees.get(tree);
  if (states) return states;
  statesOfTrees.set(tree, states = new Uint8Array(tree.frameOf.length));
  for (let node = 1; node < states.length; node++) {
    const {kind} = frames[tree.frameOf[node]];
    states[node] = states[tree.parentOf[node]] || (kind === KIND.blocked ? 2 : Number(kind === KIND.runnable));
  }
  return states;
}

/** @param {Span} span @param {Gap[]} gaps */
export function recordedUsec([since, until], gaps) {
  let length = until - since;
  for (const gap of gaps) {
    if (!gap.partial) length -= Math.max(Math.min(gap.until_usec, until) - Math.max(gap.since_usec, since), 0);
  }
  return Math.max(length, 0);
}

export class Choice {
  /**
   * @param {Profile} profile @param {Tree} tree
   * @param {Span[]} spans  One, or the earlier and the later. A profile that compares has its own.
   */
  constructor(profile, tree, spans) {
    this.profile = profile;
    this.tree = tree;
    this.ends = stackEndsOf(profile, tree);
    const {comparison, sides} = profile.head;
    /** @type {ChoiceSide[]} */
    this.sides = comparison
      ? sides.map(({window, scale, worth}, side) => ({
        ...this.weigh(side, side + 1),
        span: /** @type {Span} */ ([window.since_usec, window.until_usec]),
        scale: scale || 1,
        worth: worth || 1,
      }))
      : spans.map(span => this.weighSpan(span));
    this.compares = this.sides.length > 1;
    /** Worked out when it is first needed, unless the profile has it. */
    this.comparison = comparison || null;
  }

  /** @param {Span} wanted @returns {ChoiceSide} */
  weighSpan(wanted) {
    const {profile} = this, [first, end] = profile.columnsOf(wanted), span = profile.snap(wanted);
    const {total, samples, quality} = profile.head.sides[0];
    const scale = 1e6 / Math.max(recordedUsec(span, quality.gaps), 1);
    return {...this.weigh(first, end), span, scale, worth: (total / samples || 1) * scale};
  }

  /** @param {number} first @param {number} end */
  weigh(first, end) {
    const {column, amount} = this.profile.cells, {nodes, ofCell} = this.ends;
    const sums = new Float64Array(nodes.length + 1);
    for (let cell = 0; cell < ofCell.length; cell++) {
      // 1 or 0, from the signs: a branch here could not be predicted.
      const inside = ((first - 1 - column[cell]) & (column[cell] - end)) >>> 31;
      sums[ofCell[cell]] += inside * amount[cell];
    }
    sums[0] = 0; // of the stacks that were left out
    for (let at = 1; at < sums.length; at++) sums[at] += sums[at - 1];
    return {first, end, sums};
  }

  /**
   * Of a range of nodes.
   * @param {number} side @param {number} first @param {number} end
   */
  amount(side, first, end) {
    const {sums} = this.sides[side], {before} = this.ends;
    return sums[before[end]] - sums[before[first]];
  }

  /** @param {number} side @param {number} top */
  amountBelow(side, top) {
    return this.amount(side, top, this.tree.endOf[top]);
  }

  /**
   * Whether any side has an amount in a subtree.
   * @param {number} top
   */
  hasAny(top) {
    return this.amountBelow(0, top) > 0 || (this.compares && this.amountBelow(1, top) > 0);
  }

  /**
   * The nodes of a subtree in which stacks end.
   * @param {number} top
   */
  leaves(top) {
    const {before, nodes} = this.ends, one = this.sides[0].sums, other = this.sides[this.sides.length - 1].sums;
    const end = before[this.tree.endOf[top]], found = new Int32Array(end - before[top]);
    let count = 0;
    for (let at = before[top]; at < end; at++)
      if (one[at + 1] > one[at] || other[at + 1] > other[at]) found[count++] = nodes[at];
    return found.subarray(0, count);
  }

  /**
   * The stacks of one side that are in a mask of nodes of a subtree, and in a second if that is given.
   * @param {number} side @param {number} top @param {Uint8Array} mask @param {Uint8Array} [also]
   */
  summarise(side, top, mask, also = mask) {
    const {profile} = this, {node: nodes, column, amount: amounts, samples: counts} = profile.cells;
    const {nodeOfOriginal} = this.tree, {first, end} = this.sides[side];
    const states = profile.isWall ? wallStates(profile, profile.tree) : null;
    const byState = new Float64Array(WALL_STATES.length);
    let amount = 0, samples = 0;
    if (profile.isUniform && profile.head.period) {
      const {sums} = this.sides[side], {before, nodes: ends} = this.ends;
      for (let at = before[top], last = before[this.tree.endOf[top]]; at < last; at++)
        amount += (mask[ends[at]] & also[ends[at]]) * (sums[at + 1] - sums[at]);
      return {amount, samples: Math.round(amount / profile.head.period), byState};
    }
    for (let [cell, last] = cellsBelow(profile, this.tree, top); cell < last; cell++) {
      const original = nodes[cell], node = nodeOfOriginal ? nodeOfOriginal[original] : original;
      if (node < 0 || !mask[node] || !also[node] || column[cell] < first || column[cell] >= end) continue;
      amount += amounts[cell];
      samples += counts[cell];
      if (states) byState[states[original]] += amounts[cell];
    }
    return {amount, samples, byState};
  }

  /**
   * For each side and frame, its own amount within a subtree, and that with all that it calls. A
   * recursive function counts once.
   * @param {number} top
   */
  byFrame(top) {
    const {frameOf, endOf} = this.tree, {before} = this.ends, count = this.profile.frames.length;
    return this.sides.map(({sums}) => {
      const self = new Float64Array(count), total = new Float64Array(count), counted = new Int32Array(count);
      for (let node = Math.max(top, 1), end = endOf[top]; node < end; node++) {
        const frame = frameOf[node];
        self[frame] += sums[before[node + 1]] - sums[before[node]];
        if (node < counted[frame]) continue;
        total[frame] += sums[before[endOf[node]]] - sums[before[node]];
        counted[frame] = endOf[node];
      }
      return {self, total};
    });
  }
}
