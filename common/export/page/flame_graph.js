/* One flame graph on a canvas: its layout, its drawing, and the pointer and the keys on it. */
import {changeOf} from "./changes.js";
import {make} from "./dom.js";
import {describeFigures, formatVerdict} from "./figures.js";
import {beginDrawing, fitText, hatch, onPixel, pointIn} from "./surface.js";
import {hideTooltip, showTooltip} from "./tooltip.js";
import {DownView, followPath} from "./views.js";

const ROW_HEIGHT = 19;
/** Narrower boxes are drawn together, as one grey box. */
const NARROWEST_BOX = 1.5, NARROWEST_LABEL = 26;

/**
 * @typedef {{box: Box, x: number, width: number}} Placed
 * @typedef {{boxes: Box[], x: number, width: number}} Crowd
 * @typedef {object} GraphOptions
 * @property {View} view
 * @property {Box} zoom
 * @property {number} side  Whose amounts give the widths.
 * @property {boolean} isFlipped
 * @property {Matches | null} search
 * @property {Uint8Array} isChosen  The frames of the chosen function.
 * @property {boolean} [hidesRoot]
 */

export class FlameGraph {
  /**
   * @param {App} app @param {HTMLElement} scroller @param {string} label
   * @param {{open: (box: Box) => void, pattern: (box: Box) => StackPattern | null}} owner
   */
  constructor(app, scroller, label, owner) {
    this.app = app;
    this.owner = owner;
    this.scroller = scroller;
    this.canvas = make("canvas", "");
    this.extent = scroller.appendChild(make("div", "", this.canvas));
    /** @type {GraphOptions | null} */
    this.options = null;
    /** @type {Placed[][]} */
    this.rows = [];
    /** @type {Crowd[][]} */
    this.crowds = [];
    /** @type {WeakMap<Crowd, boolean>} */
    this.crowdsLit = new WeakMap();
    this.width = 0;
    /** @type {Box | null} */
    this.hovered = null;
    /**
     * Where the keys are.
     * @type {Box | null}
     */
    this.cursor = null;
    this.mustScroll = true;
    this.addListeners(label);
  }

  /** @param {string} label */
  addListeners(label) {
    const {canvas, scroller, app} = this;
    canvas.tabIndex = 0;
    canvas.setAttribute("role", "application");
    canvas.setAttribute("aria-label", `${label}. The arrow keys move between frames, and Enter opens one.`);
    scroller.addEventListener("scroll", () => {
      this.hover(null);
      this.paint();
    });
    canvas.addEventListener("pointermove", event => event.pointerType === "touch" || this.hover(event));
    canvas.addEventListener("pointerleave", () => this.hover(null));
    canvas.addEventListener("keydown", event => this.pressKey(event) && event.preventDefault());
    for (const type of /** @type {const} */ (["click", "contextmenu"])) {
      canvas.addEventListener(type, event => {
        const box = this.boxAt(event);
        if (!box) return;
        event.preventDefault();
        this.cursor = box;
        if (type === "click") this.owner.open(box);
        else this.moveTo(box);
      });
    }
    for (const type of ["focus", "blur", "keyup"]) {
      canvas.addEventListener(type, () => {
        scroller.classList.toggle("focused", canvas.matches(":focus-visible"));
        app.redraw();
      });
    }
  }

  /**
   * The top of a row, in the extent.
   * @param {number} depth
   */
  topOf(depth) {
    const row = depth - Number(!!this.options && !!this.options.hidesRoot);
    return this.options && this.options.isFlipped ? this.extent.clientHeight - (row + 1) * ROW_HEIGHT
      : row * ROW_HEIGHT;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const {x, y} = pointIn(this.extent, event);
    const depth = this.rows.findIndex((_, at) => y >= this.topOf(at) && y < this.topOf(at) + ROW_HEIGHT);
    const found = depth < 0 ? null : this.rows[depth].find(own => x >= own.x && x < own.x + own.width);
    return found ? found.box : null;
  }

  /** @param {Box} box @returns {import("./figures.js").Figures} */
  figuresOf(box) {
    const view = this.options && this.options.view, {frame, amounts} = box;
    const selves = view instanceof DownView ? amounts.map((_, side) => view.self(box, side)) : undefined;
    return {frame, amounts, selves};
  }

  /** @param {PointerEvent | null} event */
  hover(event) {
    const box = event && this.boxAt(event);
    if (box && event && this.options)
      showTooltip(describeFigures(this.options.view.choice, this.figuresOf(box)), event.clientX, event.clientY);
    else if (this.hovered) hideTooltip();
    if (box === this.hovered) return;
    this.hovered = box;
    this.canvas.style.cursor = box ? "pointer" : "";
    this.app.point(box && this.owner.pattern(box));
  }

  /** @param {Box} box */
  moveTo(box) {
    const {scroller} = this, top = this.topOf(box.depth);
    this.cursor = box;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + ROW_HEIGHT - scroller.clientHeight);
    this.app.moveCursor(this, box);
    this.app.point(this.owner.pattern(box));
  }

  /** @param {KeyboardEvent} event */
  pressKey({key, altKey, ctrlKey, metaKey}) {
    const {options, rows} = this;
    if (!options || altKey || ctrlKey || metaKey) return false;
    const box = this.cursor || options.zoom, row = rows[box.depth] || [], at = row.findIndex(own => own.box === box);
    const widest = (rows[box.depth + 1] || []).filter(own => own.box.parent === box)
      .reduce((best, own) => best && best.width >= own.width ? best : own, /** @type {Placed | null} */ (null));
    const parent = box.parent && (box.parent.parent || !options.hidesRoot) ? {box: box.parent} : null;
    const moves = /** @type {Record<string, {box: Box} | null>} */ ({
      ArrowLeft: row[at - 1], ArrowRight: row[at + 1],
      [options.isFlipped ? "ArrowDown" : "ArrowUp"]: parent, [options.isFlipped ? "ArrowUp" : "ArrowDown"]: widest,
    });
    if (key in moves) this.moveTo((moves[key] || {box}).box);
    else if (key === "Enter") this.owner.open(box);
    else if (key === "Backspace" && options.zoom.parent) this.owner.open(options.zoom.parent);
    else return false;
    return true;
  }

  /** @param {GraphOptions} options */
  layOut({view, zoom, side}) {
    const rows = this.rows = [view.root, ...zoom.path()].map(box => [{box, x: 0, width: this.width}]);
    const scale = zoom.amounts[side] ? this.width / zoom.amounts[side] : 0;
    this.crowds = [];
    for (let depth = zoom.depth; scale && depth < rows.length; depth++) {
      /** @type {Placed[]} */
      const next = [];
      /** @type {Crowd[]} */
      const crowds = this.crowds[depth + 1] = [];
      for (const parent of rows[depth]) {
        let {x} = parent;
        /** @type {Crowd | null} */
        let crowd = null;
        for (const box of view.children(parent.box)) {
          const width = box.amounts[side] * scale;
          if (width >= NARROWEST_BOX) {
            next.push({box, x, width});
            crowd = null;
          } else if (width > 0) {
            if (!crowd) crowds.push(crowd = {boxes: [], x, width: 0});
            crowd.boxes.push(box);
            crowd.width += width;
          }
          x += width;
        }
      }
      if (next.length) rows.push(next);
    }
  }

  /**
   * The cursor stays on its path if that is drawn and is the chosen function, and else goes to the widest box of
   * that.
   * @param {GraphOptions} options @param {GraphOptions | null} earlier
   */
  placeCursor({view, isChosen}, earlier) {
    let {cursor} = this;
    if (cursor && earlier && earlier.view !== view) {
      const {frames} = earlier.view.choice.profile;
      cursor = followPath(view, cursor.path().map(({frame}) => view.choice.profile.mask([frames[frame]])));
    }
    const isDrawn = cursor && (this.rows[cursor.depth] || []).some(({box}) => box === cursor);
    const isOwn = this.app.cursorGraph === this && (this.app.state.tab === "calls" || !this.app.state.sym);
    if (!cursor || !isDrawn || !(isChosen[cursor.frame] || isOwn)) {
      const [widest] = this.rows.flat().filter(({box}) => isChosen[box.frame]).sort((a, b) => b.width - a.width);
      cursor = widest ? widest.box : null;
    }
    this.cursor = cursor;
  }

  /** @param {GraphOptions} options */
  show(options) {
    const earlier = this.options, {scroller} = this, width = this.extent.clientWidth;
    const isNew = !earlier || earlier.view !== options.view || earlier.zoom !== options.zoom ||
      earlier.side !== options.side || width !== this.width;
    const fromEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    Object.assign(this, {options, width});
    if (isNew) {
      this.layOut(options);
      this.hover(null);
    }
    if (!earlier || earlier.search !== options.search) this.crowdsLit = new WeakMap();
    this.placeCursor(options, earlier);
    const rowCount = Math.max(this.rows.length, this.crowds.length) - Number(!!options.hidesRoot);
    this.canvas.style.height = `${scroller.clientHeight}px`;
    this.extent.style.height = `${Math.max(rowCount * ROW_HEIGHT, scroller.clientHeight)}px`;
    if (this.mustScroll || !earlier || earlier.isFlipped !== options.isFlipped) this.scrollToStart(options);
    else if (options.isFlipped) scroller.scrollTop = scroller.scrollHeight - scroller.clientHeight - fromEnd;
    this.mustScroll = false;
    // A scroll bar has come or gone.
    if (this.extent.clientWidth !== width) this.app.redraw();
    this.paint();
  }

  /**
   * To the root, or as far beyond it as shows the zoom and the cursor.
   * @param {GraphOptions} options
   */
  scrollToStart({zoom, isFlipped}) {
    const {scroller} = this, depth = Math.max(zoom.depth, this.cursor ? this.cursor.depth : 0);
    const beyond = Math.max((depth + 6) * ROW_HEIGHT - scroller.clientHeight, 0) * Number(depth > 0);
    scroller.scrollTop = isFlipped ? scroller.scrollHeight - scroller.clientHeight - beyond : beyond;
  }

  paint() {
    const {options} = this, {palette} = this.app, {context, height} = beginDrawing(this.canvas, palette);
    if (!options) return;
    context.font = `11.5px ${palette.family}`;
    for (let depth = Number(!!options.hidesRoot); depth < Math.max(this.rows.length, this.crowds.length); depth++) {
      const y = this.topOf(depth) - this.scroller.scrollTop;
      if (y <= -ROW_HEIGHT || y >= height) continue;
      for (const crowd of this.crowds[depth] || []) {
        context.fillStyle = this.isLit(options, crowd) ? palette.match : palette.crowd;
        context.fillRect(onPixel(crowd.x), y, Math.max(crowd.width - 0.5, 0.5), ROW_HEIGHT - 1);
      }
      for (const placed of this.rows[depth] || []) this.paintBox(context, options, placed, y);
    }
  }

  /**
   * Whether it has a match, or leads to one that nothing else would show.
   * @param {GraphOptions} options @param {Crowd} crowd
   */
  isLit({view, search}, crowd) {
    if (!search) return false;
    if (!this.crowdsLit.has(crowd)) {
      const isBelowMatch = crowd.boxes[0].path().slice(0, -1).some(box => search.isMatch[box.frame]);
      this.crowdsLit.set(crowd, crowd.boxes.some(
        box => search.isMatch[box.frame] || (!isBelowMatch && view.meets(box, search))));
    }
    return this.crowdsLit.get(crowd);
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {GraphOptions} options @param {Placed} placed
   * @param {number} y
   */
  paintBox(context, {view: {choice}, zoom, search, isChosen}, {box, x, width}, y) {
    const {palette} = this.app, {profile} = choice, height = ROW_HEIGHT - 1;
    const left = onPixel(x), inner = Math.max(onPixel(x + width) - left - (width > 4 ? 1 : 0.5), 1);
    const change = choice.compares ? changeOf(choice, box.amounts) : null;
    const isMatch = search && search.isMatch[box.frame];
    context.fillStyle = isMatch ? palette.match : !change ? palette.ofFrame(profile, box.frame)
      : change.isReal ? palette.ofChange(change.before, change.after) : palette.unchanged;
    // Only the ground fades, and the label takes the page's colour of text, so that it stays readable.
    const isFaded = !isMatch && (box.depth < zoom.depth || !!search);
    context.globalAlpha = !isFaded ? 1 : palette.isDark ? 0.26 : 0.42;
    context.fillRect(left, y, inner, height);
    context.globalAlpha = 1;
    if (box === this.hovered) {
      context.fillStyle = palette.isDark ? "rgb(255 255 255 / 16%)" : "rgb(0 0 0 / 10%)";
      context.fillRect(left, y, inner, height);
    }
    if (change && change.isReal && change.after < change.before) hatch(context, "#ffffff70", left, y, inner, height);
    if (inner >= NARROWEST_LABEL || (change && change.isReal && inner > 12)) {
      const {name} = profile.frames[box.frame], verdict = change && change.isReal ? formatVerdict(change) : "";
      const label = verdict && inner < 160 ? `${verdict[0]} ${name}` : `${verdict} ${name}`.trim();
      context.fillStyle = isFaded || (change && !change.isReal && !isMatch) ? palette.text : palette.label;
      const fitting = fitText(context, label, inner - 7) || verdict.slice(0, 1);
      context.fillText(fitting, left + (inner < NARROWEST_LABEL ? 1 : 4), y + height / 2 + 0.5);
    }
    const isFocused = this.scroller.classList.contains("focused") && box === (this.cursor || zoom);
    if (isFocused || box === this.cursor || (isChosen[box.frame] && inner > 3)) {
      const thickness = context.lineWidth = isFocused || box === this.cursor ? 2 : 1;
      context.strokeStyle = palette.text;
      context.strokeRect(left + thickness / 2, y + thickness / 2, inner - thickness, height - thickness);
    }
  }
}
