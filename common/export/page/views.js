/* The two ways to stack frames: down to callees, and up to callers. A box gets its children only when
 * it is wide enough to be drawn, so the cost follows the screen and not the tree. */

export class Box {
  /**
   * @param {Box | null} parent @param {number} frame
   * @param {number[]} amounts  For each side.
   */
  constructor(parent, frame, amounts) {
    this.parent = parent;
    this.frame = frame;
    this.amounts = amounts;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {Box[] | null} */
    this.children = null;
    /** Its places in the view's `nodes`. */
    this.first = 0;
    this.end = 0;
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
    /** @type {number[]} */
    this.nodes = [];
    this.root = this.makeBox(null, frame, tops);
  }

  /** @param {Box | null} parent @param {number} frame @param {number[]} nodes */
  makeBox(parent, frame, nodes) {
    const {endOf} = this.choice.tree;
    const box = new Box(parent, frame, this.choice.sides.map(
      ({sums}) => nodes.reduce((sum, node) => sum + (sums[endOf[node]] - sums[node]), 0)));
    box.first = this.nodes.length;
    for (const node of nodes) this.nodes.push(node);
    box.end = this.nodes.length;
    return box;
  }

  /**
   * In the order of their names.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;
    const {tree: {frameOf, endOf}, profile: {frames}} = this.choice;
    /** @type {Map<number, number[]>} */
    const byFrame = new Map();
    for (let at = box.first; at < box.end; at++) {
      for (let node = this.nodes[at] + 1; node < endOf[this.nodes[at]]; node = endOf[node]) {
        if (!this.choice.hasAny(node, endOf[node])) continue;
        const known = byFrame.get(frameOf[node]);
        if (known) known.push(node);
        else byFrame.set(frameOf[node], [node]);
      }
    }
    box.children = [...byFrame].map(([frame, nodes]) => this.makeBox(box, frame, nodes));
    return box.children.sort((a, b) => frames[a.frame].name < frames[b.frame].name ? -1 : 1);
  }

  /**
   * The amount of the stacks that end in it.
   * @param {Box} box @param {number} side
   */
  self(box, side) {
    const {sums} = this.choice.sides[side];
    return this.nodes.slice(box.first, box.end).reduce((sum, node) => sum + (sums[node + 1] - sums[node]), 0);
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
    const {nodes, endOf} = this;
    const box = new Box(parent, frame, this.choice.sides.map(({sums}) => {
      let sum = 0;
      for (let at = first; at < end; at++)
        sum += sums[endOf ? endOf[nodes[at]] : nodes[at] + 1] - sums[nodes[at]];
      return sum;
    }));
    return Object.assign(box, {first, end});
  }

  /**
   * The widest first.
   * @param {Box} box
   */
  children(box) {
    if (box.children) return box.children;
    const {frameOf, parentOf} = this.choice.tree, {tally} = this;
    const nodes = this.nodes.slice(box.first, box.end), reached = this.reached.slice(box.first, box.end);
    const frames = reached.map(node => frameOf[node]);
    /** @type {number[]} */
    const met = [];
    for (const frame of frames) if (frame && tally[frame]++ === 0) met.push(frame);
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
