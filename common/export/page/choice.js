/* A tree, weighed for one span of time or for the two sides of a comparison. */
import {KIND} from "./profile.js";

/**
 * @typedef {object} ChoiceSide
 * @property {Span} span
 * @property {number} first  Its columns.
 * @property {number} end
 * @property {Float64Array} sums  The amount of all nodes before each.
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
    const {node, column, amount} = this.profile.cells, {nodeOfOriginal} = this.tree;
    const sums = new Float64Array(this.tree.frameOf.length + 1);
    for (let cell = 0; cell < node.length; cell++) {
      // 1 or 0, from the signs: a branch here could not be predicted.
      const inside = ((first - 1 - column[cell]) & (column[cell] - end)) >>> 31;
      sums[(nodeOfOriginal ? nodeOfOriginal[node[cell]] : node[cell]) + 1] += inside * amount[cell];
    }
    sums[0] = 0; // of the stacks that were left out
    for (let at = 1; at < sums.length; at++) sums[at] += sums[at - 1];
    return {first, end, sums};
  }

  /**
   * Whether any side has an amount in a range of nodes.
   * @param {number} first @param {number} end
   */
  hasAny(first, end) {
    const one = this.sides[0].sums, other = this.sides[this.sides.length - 1].sums;
    return one[end] > one[first] || other[end] > other[first];
  }

  /**
   * The nodes of a subtree in which stacks end.
   * @param {number} top
   */
  leaves(top) {
    const end = this.tree.endOf[top];
    const nodes = new Int32Array(Math.min(end - top, this.profile.cells.node.length));
    let count = 0;
    for (let node = top; node < end; node++) if (this.hasAny(node, node + 1)) nodes[count++] = node;
    return nodes.subarray(0, count);
  }

  /**
   * The stacks of one side that are in a mask of nodes, and in a second if that is given.
   * @param {number} side @param {Uint8Array} mask @param {Uint8Array} [also]
   */
  summarise(side, mask, also = mask) {
    const {profile} = this, {node: nodes, column, amount: amounts, samples: counts} = profile.cells;
    const {nodeOfOriginal} = this.tree, {first, end} = this.sides[side];
    const states = profile.isWall ? wallStates(profile, profile.tree) : null;
    const byState = new Float64Array(WALL_STATES.length);
    let amount = 0, samples = 0;
    for (let cell = 0; cell < nodes.length; cell++) {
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
    const {frameOf, endOf} = this.tree, count = this.profile.frames.length;
    return this.sides.map(({sums}) => {
      const self = new Float64Array(count), total = new Float64Array(count), counted = new Int32Array(count);
      for (let node = Math.max(top, 1), end = endOf[top]; node < end; node++) {
        const frame = frameOf[node];
        self[frame] += sums[node + 1] - sums[node];
        if (node < counted[frame]) continue;
        total[frame] += sums[endOf[node]] - sums[node];
        counted[frame] = endOf[node];
      }
      return {self, total};
    });
  }
}
