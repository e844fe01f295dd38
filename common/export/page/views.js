/* The two ways to stack frames: down to callees, and up to callers. A box gets its children only when
 * it is wide enough to be drawn, so the cost follows the screen and not the tree. */

export class Box {
  /**
   * @param {Box | null} parent @param {number} frame
   * @param {number[]} amounts  For each side.
   * @param {number} first @param {number} end  Its places in the view's `nodes`.
   */
  constructor(parent, frame, amounts, first, end) {
    this.parent = parent;
    this.frame = frame;
    this.amounts = amounts;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {Box[] | null} */
    this.children = null;
    this.first = first;
    this.end = end;
  }

  /** From below the root down to this one. */
  path() {
    const boxes = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) boxes.push(box);
    return boxes.reverse();
  }
}

/** @typedef {DownView | UpView} View */

/** What the given nodes call. A box stands for one node below each of some of them. */
export class DownView {
  /** @param {Choice} choice @param {number} frame @param {number[]} tops */
  constructor(choice, frame, tops) {
    this.choice = choice;
    this.nodes = [...tops];
    this.root = this.makeBox(null, frame, 0);
  }

  /**
   * For the last of `nodes`, from `first` on.
   * @param {Box | null} parent @param {number} frame @param {number} first
   */
  makeBox(parent, frame, first) {
    const {choice, nodes} = this;
    let one = 0, other = 0;
    for (let at = first; at < nodes.length; at++) {
      one += choice.amountBelow(0, nodes[at]);
      if (choice.compares) other += choice.amountBelow(1, nodes[at]);
    }
    return new Box(parent, frame, choice.compares ? [one, other] : [one], first, nodes.length);
  }

  /**
   * In the order of their names.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;
    const {choice, nodes} = this, {frameOf, endOf} = choice.tree, ranks = choice.profile.nameRanks();
    /** @type {number[]} */
    const callees = [];
    let isSorted = true, lastRank = 0;
    for (let at = box.first; at < box.end; at++) {
      for (let node = nodes[at] + 1, end = endOf[nodes[at]]; node < end; node = endOf[node]) {
        if (!choice.hasAny(node)) continue;
        callees.push(node);
        isSorted = isSorted && ranks[frameOf[node]] >= lastRank;
        lastRank = ranks[frameOf[node]];
      }
    }
    if (!isSorted) callees.sort((a, b) => ranks[frameOf[a]] - ranks[frameOf[b]]);
    box.children = [];
    for (let at = 0; at < callees.length;) {
      const frame = frameOf[callees[at]], first = nodes.length;
      while (at < callees.length && frameOf[callees[at]] === frame) nodes.push(callees[at++]);
      box.children.push(this.makeBox(box, frame, first));
    }
    return box.children;
  }

  /**
   * The amount of the stacks that end in it.
   * @param {Box} box @param {number} side
   */
  self(box, side) {
    return this.nodes.slice(box.first, box.end)
      .reduce((sum, node) => sum + this.choice.amount(side, node, node + 1), 0);
  }

  /** @param {Box} box @param {Matches} matches */
  meets(box, matches) {
    for (let at = box.first; at < box.end; at++) if (matches.areBelow(this.nodes[at])) return true;
    return false;
  }
}

/** What called the given nodes. Opening a box sorts its part of `nodes` by the next caller. */
export class UpView {
  /**
   * @param {Choice} choice @param {number} frame @param {Int32Array} nodes
   * @param {boolean} isOfCalls  The root is the nodes' own frame, and they weigh with their subtrees.
   */
  constructor(choice, frame, nodes, isOfCalls) {
    const {parentOf, endOf} = choice.tree;
    this.choice = choice;
    this.nodes = nodes;
    this.endOf = isOfCalls ? endOf : null;
    /** For each of them, the node that will place it next; 0 once it has reached the root. */
    this.reached = isOfCalls ? nodes.map(node => parentOf[node]) : nodes.slice();
    /** For each frame, a count and then a place; all zeroes between calls of children(). */
    this.tally = new Int32Array(choice.profile.frames.length);
    this.root = this.makeBox(null, frame, 0, nodes.length);
  }

  /** @param {Box | null} parent @param {number} frame @param {number} first @param {number} end */
  makeBox(parent, frame, first, end) {
    const {nodes, endOf} = this, {before} = this.choice.ends;
    return new Box(parent, frame, this.choice.sides.map(({sums}) => {
      let sum = 0;
      for (let at = first; at < end; at++)
        sum += sums[before[endOf ? endOf[nodes[at]] : nodes[at] + 1]] - sums[before[nodes[at]]];
      return sum;
    }), first, end);
  }

  /**
   * The widest first.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;
    const {frameOf, parentOf} = this.choice.tree, {tally} = this;
    const nodes = this.nodes.slice(box.first, box.end), reached = this.reached.slice(box.first, box.end);
    const frames = new Int32Array(reached.length);
    /** @type {number[]} */
    const met = [];
    for (let at = 0; at < frames.length; at++) {
      const frame = frames[at] = frameOf[reached[at]];
      if (frame && tally[frame]++ === 0) met.push(frame);
    }
    let end = box.first, ended = box.end;
    const firsts = met.map(frame => {
      const first = end;
      end += tally[frame];
      return tally[frame] = first;
    });
    for (let at = 0; at < nodes.length; at++) {
      const place = frames[at] ? tally[frames[at]]++ : --ended;
      this.nodes[place] = nodes[at];
      this.reached[place] = parentOf[reached[at]];
    }
    box.children = met.map((frame, index) => this.makeBox(box, frame, firsts[index], tally[frame]));
    for (const frame of met) tally[frame] = 0;
    const last = box.amounts.length - 1;
    return box.children.sort((a, b) => b.amounts[last] - a.amounts[last]);
  }

  /** @param {Box} box @param {Matches} matches */
  meets(box, {mask}) {
    for (let at = box.first; at < box.end; at++) if (mask[this.nodes[at]]) return true;
    return false;
  }
}

/**
 * The box at the end of a path, or null.
 * @param {View} view @param {Uint8Array[]} path
 */
export function followPath(view, path) {
  /** @type {Box | undefined} */
  let box = view.root;
  for (const isWanted of path) box = box && view.children(box).find(child => isWanted[child.frame]);
  return box || null;
}
