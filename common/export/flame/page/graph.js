/* Draws a view's boxes, and finds them again by position. The work is bounded by the pixels on the
 * screen and not by the size of the profile: nothing below a box too narrow to see is visited. */

const ROW_HEIGHT = 18;
const NARROWEST = 1;
const LABEL_PADDING = 5;

/** @typedef {{box: Box, x: number, width: number}} Placed */

/**
 * Gives a canvas a pixel for each of the screen's, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
function beginDrawing(canvas) {
  const ratio = window.devicePixelRatio;
  const width = Math.round(canvas.clientWidth * ratio);
  const height = Math.round(canvas.clientHeight * ratio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.textBaseline = "middle";
  return context;
}

class Graph {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.canvas = /** @type {HTMLCanvasElement} */ (element("graph"));
    this.scroller = element("scroller");
    /** @type {Placed[][]} By depth, from left to right. */
    this.rows = [];
    /** @type {{x: number, width: number}[][]} Runs of boxes that are each too narrow to draw. */
    this.crowds = [];
  }

  layOut() {
    const {zoom} = this.page, width = this.canvas.clientWidth;
    this.rows = [];
    this.crowds = [];
    for (let box = /** @type {Box | null} */ (zoom); box; box = box.parent)
      this.rows[box.depth] = [{box, x: 0, width}];
    const scale = width / (this.page.amount(zoom) || Infinity);
    for (let depth = zoom.depth; this.rows[depth].length; depth++) {
      this.rows[depth + 1] = [];
      this.crowds[depth + 1] = [];
      for (const placed of this.rows[depth]) this.placeChildren(placed, scale);
    }
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    element("extent").style.height =
      `${Math.max(this.rows.length * ROW_HEIGHT, this.scroller.clientHeight)}px`;
  }

  /**
   * The narrow ones go last, together. Left out, they would look like the parent's own time.
   * @param {Placed} parent @param {number} scale
   */
  placeChildren(parent, scale) {
    const {page} = this, depth = parent.box.depth + 1;
    let {x} = parent, crowded = 0;
    /** @type {Placed[]} */
    const wide = [];
    for (const box of page.view.children(parent.box)) {
      const width = page.amount(box) * scale;
      if (width < NARROWEST) crowded += width;
      else wide.push({box, x, width});
    }
    // Inverted, it is read as a ranking. Top down, the order of the names keeps boxes in place.
    if (page.isInverted()) wide.sort((a, b) => b.width - a.width);
    for (const placed of wide) {
      placed.x = x;
      x += placed.width;
      this.rows[depth].push(placed);
    }
    if (crowded >= NARROWEST) this.crowds[depth].push({x, width: crowded});
  }

  draw() {
    const context = beginDrawing(this.canvas), {palette} = this.page;
    const top = this.scroller.scrollTop;
    const end = Math.min(this.rows.length, (top + this.canvas.clientHeight) / ROW_HEIGHT);
    context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
    context.translate(0, -top);
    for (let depth = Math.floor(top / ROW_HEIGHT); depth < end; depth++) {
      context.fillStyle = palette.crowd;
      for (const {x, width} of this.crowds[depth] || []) fillBox(context, x, depth, width);
      for (const placed of this.rows[depth]) this.drawBox(context, placed);
    }
    const current = this.page.current && this.find(this.page.current);
    if (current) {
      context.strokeStyle = palette.text;
      context.lineWidth = 1.5;
      context.strokeRect(Math.round(current.x) + 0.75, current.box.depth * ROW_HEIGHT + 0.75,
        Math.max(current.width - 2.5, 1), ROW_HEIGHT - 2.5);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {Placed} placed */
  drawBox(context, {box, x, width}) {
    const {page} = this;
    context.globalAlpha = box.depth < page.zoom.depth ? 0.5 : 1;
    context.fillStyle = page.colour(box);
    fillBox(context, x, box.depth, width);
    // A line under a box leads to the matches below it, which may be off the screen or too narrow.
    const matchedWidth = width * page.matched(box) / page.amount(box);
    if (matchedWidth > 0) {
      context.fillStyle = page.palette.match;
      context.fillRect(Math.round(x), (box.depth + 1) * ROW_HEIGHT - 3, Math.max(matchedWidth - 1, 1), 2);
    }
    const label = width > 28 &&
      fitLabel(context, page.profile.frames[box.frame].name, width - 2 * LABEL_PADDING);
    if (label) {
      context.fillStyle = page.palette.label;
      context.fillText(label, Math.round(x) + LABEL_PADDING, (box.depth + 0.5) * ROW_HEIGHT);
    }
    context.globalAlpha = 1;
  }

  /** @param {Box} box */
  find(box) {
    return (this.rows[box.depth] || []).find(placed => placed.box === box);
  }

  /** @param {MouseEvent} event */
  boxAt({offsetX, offsetY}) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
    const found = row.find(({x, width}) => offsetX >= x && offsetX < x + width);
    return found ? found.box : null;
  }

  /**
   * The box beside one, its parent, or its widest child; itself if there is none.
   * @param {Box} box @param {number} right @param {number} down
   */
  neighbour(box, right, down) {
    const row = this.rows[box.depth + down] || [];
    if (down < 0) return box.parent || box;
    const found = down
      ? row.filter(placed => placed.box.parent === box).sort((a, b) => b.width - a.width)[0]
      : row[row.findIndex(placed => placed.box === box) + right];
    return found ? found.box : box;
  }

  /** @param {Box} box */
  scrollTo(box) {
    const {scroller} = this, top = box.depth * ROW_HEIGHT;
    scroller.scrollTop =
      Math.min(Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight), top);
  }
}

/**
 * On whole pixels, with a gap after it unless that would leave too little.
 * @param {CanvasRenderingContext2D} context
 * @param {number} x @param {number} depth @param {number} width
 */
function fillBox(context, x, depth, width) {
  const left = Math.round(x), whole = Math.round(x + width) - left;
  context.fillRect(left, depth * ROW_HEIGHT, whole > 2 ? whole - 1 : whole, ROW_HEIGHT - 1);
}

/** @param {CanvasRenderingContext2D} context @param {string} name @param {number} room */
function fitLabel(context, name, room) {
  let label = name.slice(0, room / 2), {length} = label, {width} = context.measureText(label);
  if (width <= room && length === name.length) return name;
  do {
    length = Math.min(length - 1, Math.floor(length * room / width));
    // A character may be two units long.
    label = `${name.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
    width = context.measureText(label).width;
  } while (width > room && length > 1);
  return length > 1 ? label : "";
}
