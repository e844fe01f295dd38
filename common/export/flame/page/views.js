/* The two ways to stack the frames. In both, the stacks through a box are neighbours in the view's
 * order, so its weight is the difference of two running sums, whatever span of time is chosen. Boxes
 * are made only when their parent is wide enough to be drawn. */

/**
 * @typedef {object} Box
 * @property {number} frame
 * @property {number} node  In the top-down view.
 * @property {number} first  Its stacks, as places in the view's order.
 * @property {number} end
 * @property {number} depth
 * @property {Box | null} parent
 * @property {Box[] | null} children
 */

/**
 * @param {Box | null} parent
 * @param {number} frame @param {number} node @param {number} first @param {number} end
 * @returns {Box}
 */
function makeBox(parent, frame, node, first, end) {
  return {frame, node, first, end, depth: parent ? parent.depth + 1 : 0, parent, children: null};
}

/** From the threads down to what they call. */
class TopDownView {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.order = Int32Array.from(profile.nodeOfStack.keys());
    this.root = makeBox(null, 0, 0, 0, this.order.length);
    /** @type {Float64Array[]} */
    this.weights = [];
    /** @type {Float64Array[]} */
    this.sums = [];
  }

  /** @param {Weights[]} sides */
  setWeights(sides) {
    this.weights = sides.flatMap(side => [side.amounts, side.samples]);
    this.sums = this.weights.map((_, index) => this.sums[index] || new Float64Array(this.order.length + 1));
    this.addUp(this.root);
  }

  /** @param {Box} box */
  addUp(box) {
    const {order} = this, {first, end} = box;
    this.weights.forEach((weights, index) => {
      const sums = this.sums[index];
      for (let at = first, sum = sums[at]; at < end; at++) sums[at + 1] = sum += weights[order[at]];
    });
  }

  /** @param {Box} box @param {number} side */
  amount(box, side) {
    return this.sums[2 * side][box.end] - this.sums[2 * side][box.first];
  }

  /** @param {Box} box @param {number} side */
  samples(box, side) {
    return this.sums[2 * side + 1][box.end] - this.sums[2 * side + 1][box.first];
  }

  /** @param {Box} box */
  children(box) {
    return box.children || (box.children = this.expand(box));
  }

  /** @param {Box} box */
  expand(box) {
    const {frameOf, endOf, stacksBefore} = this.profile;
    const children = [];
    for (let node = box.node + 1; node < endOf[box.node]; node = endOf[node])
      children.push(makeBox(box, frameOf[node], node, stacksBefore[node], stacksBefore[endOf[node]]));
    return children;
  }
}

/** From where the samples fell up to the callers. Expanding a box sorts its part of the order. */
class InvertedView extends TopDownView {
  /** @param {Profile} profile */
  constructor(profile) {
    super(profile);
    /** For each stack, the node that will place it next; 0 once it has reached the root. */
    this.reached = Int32Array.from(profile.nodeOfStack);
    /** For each frame, a count and then a place; all zeroes between expansions. */
    this.tally = new Int32Array(profile.frames.length);
  }

  /** @param {Box} box */
  expand(box) {
    const {frameOf, parentOf} = this.profile, {reached, tally} = this;
    const stacks = this.order.slice(box.first, box.end);
    /** @type {number[]} */
    const met = [];
    let end = box.first, ended = box.end;
    for (const stack of stacks) {
      if (reached[stack] && tally[frameOf[reached[stack]]]++ === 0) met.push(frameOf[reached[stack]]);
    }
    const children = met.map(frame => {
      const first = end;
      end += tally[frame];
      tally[frame] = first;
      return makeBox(box, frame, 0, first, end);
    });
    for (const stack of stacks) {
      this.order[reached[stack] ? tally[frameOf[reached[stack]]]++ : --ended] = stack;
      reached[stack] = parentOf[reached[stack]];
    }
    for (const frame of met) tally[frame] = 0;
    this.addUp(box);
    return children;
  }
}
