/* What perfctl has put into the page, read into flat arrays.
 *
 * #about and #texts are JSON. #numbers holds, in the digits that html.c describes:
 *   for each frame:  its name and its file, as places in #texts, and its kind
 *   for each node but the root, a subtree following its node:
 *     twice the levels to go up before it, plus one if it has cells; its frame
 *     if it has cells, how many, and for each:
 *       its column less the one before; twice its samples, plus one if its period follows
 */

/**
 * @typedef {object} Side  A recording's window.
 * @property {string} title
 * @property {number} samples
 * @property {number} total
 * @property {number} recorded_ns
 * @property {number} [scale]  In a comparison: what makes its amounts comparable.
 * @property {number} [worth]  And what one sample is worth, so scaled.
 * @property {{since_usec: number, until_usec: number, wall_clock?: boolean}} window
 * @property {{gaps: {since_usec: number, until_usec: number, cause: string}[]}} quality
 * @property {string[]} problems
 *
 * @typedef {object} Slices  The columns, if they are slices of time.
 * @property {number} origin_usec
 * @property {number} step_usec
 * @property {number} count
 * @property {{name: string, time_usec: number}[]} marks
 *
 * @typedef {object} Comparison  The columns are then the two sides.
 * @property {"rate" | "total"} basis
 * @property {number} noise_limit  The evidence that a change needs.
 * @property {number} min_change
 *
 * @typedef {object} About
 * @property {string} event
 * @property {string} unit
 * @property {Side[]} sides
 * @property {Slices} [slices]
 * @property {Comparison} [comparison]
 * @property {{label: string, hue: number, saturation: number}[]} kinds
 * @property {{frames: number, nodes: number, cells: number}} counts
 * @property {number} period  Of a sample, in the cells that give none.
 *
 * @typedef {{name: string, file: string, kind: number}} Frame
 * @typedef {{samples: Float64Array, amounts: Float64Array}} Weights  Of each stack.
 */

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function takeText(id) {
  const holder = element(id);
  holder.remove();
  return holder.textContent || "";
}

/** @param {string} text */
function numberReader(text) {
  const base = "?".charCodeAt(0), more = 32;
  let at = 0;
  return () => {
    for (let value = 0, scale = 1; at < text.length;) {
      const digit = text.charCodeAt(at++) - base;
      if (digit < 0) continue; // the end of a line
      value += (digit & (more - 1)) * scale;
      if (digit < more) return value;
      scale *= more;
    }
    throw new Error("The page's data is cut short.");
  };
}

/** A stack is a node that samples end in. Stacks are numbered in the order of their nodes. */
class Profile {
  constructor() {
    /** @type {About} */
    this.about = JSON.parse(takeText("about"));
    /** @type {string[]} */
    const texts = JSON.parse(takeText("texts"));
    const next = numberReader(takeText("numbers"));
    const {frames, nodes, cells} = this.about.counts;
    /** @type {Frame[]} */
    this.frames = Array.from({length: frames},
      () => ({name: texts[next()], file: texts[next()], kind: next()}));

    this.frameOf = new Int32Array(nodes);
    this.parentOf = new Int32Array(nodes);
    /** The first node after each node's subtree. */
    this.endOf = new Int32Array(nodes).fill(nodes);
    /** How many stacks come before each node. */
    this.stacksBefore = new Int32Array(nodes + 1);
    /** @type {number[]} */
    this.nodeOfStack = [];
    this.cells = {
      stack: new Int32Array(cells),
      column: new Int32Array(cells),
      samples: new Float64Array(cells),
      amount: new Float64Array(cells),
    };
    this.readNodes(next);
  }

  /** @param {() => number} next */
  readNodes(next) {
    const {cells, nodeOfStack} = this;
    for (let node = 1, cell = 0; node < this.frameOf.length; node++) {
      const head = next();
      let parent = node - 1;
      for (let up = head >> 1; up > 0; up--, parent = this.parentOf[parent])
        this.endOf[parent] = node;
      this.parentOf[node] = parent;
      this.frameOf[node] = next();
      if (head & 1) {
        for (let left = next(), column = 0; left > 0; left--, cell++) {
          cells.stack[cell] = nodeOfStack.length;
          cells.column[cell] = column += next();
          const count = next();
          cells.samples[cell] = Math.floor(count / 2);
          cells.amount[cell] = count % 2 ? next() : cells.samples[cell] * this.about.period;
        }
        nodeOfStack.push(node);
      }
      this.stacksBefore[node + 1] = nodeOfStack.length;
    }
  }

  /**
   * The stacks' weights in the columns from `first` up to `end`.
   * @param {number} first
   * @param {number} end
   * @returns {Weights}
   */
  weigh(first, end) {
    const {stack, column, samples: cellSamples, amount} = this.cells, count = this.nodeOfStack.length;
    const samples = new Float64Array(count), amounts = new Float64Array(count);
    for (let cell = 0; cell < stack.length; cell++) {
      // 1 or 0, from the signs: a branch here could not be predicted.
      const inside = ((first - 1 - column[cell]) & (column[cell] - end)) >>> 31;
      samples[stack[cell]] += inside * cellSamples[cell];
      amounts[stack[cell]] += inside * amount[cell];
    }
    return {samples, amounts};
  }

  /**
   * For each stack, 1 if any of its frames is one of those chosen.
   * @param {Uint8Array} isChosen
   */
  stacksThrough(isChosen) {
    const through = new Uint8Array(this.nodeOfStack.length);
    for (let node = 1; node < this.frameOf.length;) {
      const end = isChosen[this.frameOf[node]] ? this.endOf[node] : 0;
      if (end) through.fill(1, this.stacksBefore[node], this.stacksBefore[end]);
      node = end || node + 1;
    }
    return through;
  }
}
