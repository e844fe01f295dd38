/* The time strip: use over the window by kind of code, with its gaps and marks. Dragging across it
 * chooses a span of whole slices. */

const AXIS_HEIGHT = 18;
const STRIP_HEADROOM = 18;
const TICK_SPACING = 120;
const TICK_STEPS_USEC = [
  1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5,
  ...[1, 2, 5, 10, 15, 30].map(seconds => seconds * 1e6),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(minutes => minutes * 60e6),
  ...[1, 2, 7, 14, 28, 91, 364].map(days => days * 86400e6),
];

class Strip {
  /** @param {Page} page @param {Slices} slices */
  constructor(page, slices) {
    const {about, frames, frameOf, parentOf, nodeOfStack} = page.profile;
    this.page = page;
    this.slices = slices;
    this.side = about.sides[0];
    this.canvas = /** @type {HTMLCanvasElement} */ (element("strip"));
    // The time under a waker's frames is that of the wait which they continue.
    const waker = about.kinds.findIndex(kind => kind.label === "Waker");
    const kindOf = new Int32Array(frameOf.length), isInWaker = new Uint8Array(frameOf.length);
    for (let node = 1; node < frameOf.length; node++) {
      const {kind} = frames[frameOf[node]];
      isInWaker[node] = kind === waker ? 1 : isInWaker[parentOf[node]];
      kindOf[node] = isInWaker[node] ? kindOf[parentOf[node]] : kind;
    }
    const kindOfStack = nodeOfStack.map(node => kindOf[node]);
    this.byKind = this.addUp(kindOfStack, about.kinds.length);
    this.totals = this.byKind[0].map(
      (_, slice) => this.byKind.reduce((sum, amounts) => sum + amounts[slice], 0));
    /** @type {Float64Array | null} */
    this.matched = null;
    /** @type {{from: number, x: number, hasMoved: boolean} | null} */
    this.drag = null;
    this.listen();
  }

  /**
   * Each class's amount in each slice.
   * @param {ArrayLike<number>} classOfStack @param {number} classes
   */
  addUp(classOfStack, classes) {
    const {stack, column, amount} = this.page.profile.cells;
    const sums = Array.from({length: classes}, () => new Float64Array(this.slices.count));
    for (let cell = 0; cell < stack.length; cell++)
      sums[classOfStack[stack[cell]]][column[cell]] += amount[cell];
    return sums;
  }

  /** @param {Uint8Array | null} isMatched  For each stack. */
  highlight(isMatched) {
    this.matched = isMatched && this.addUp(isMatched, 2)[1];
  }

  /**
   * When a slice starts. The first and the last are cut to the window.
   * @param {number} slice
   */
  startUsec(slice) {
    const {since_usec: since, until_usec: until} = this.side.window;
    return Math.min(Math.max(this.slices.origin_usec + slice * this.slices.step_usec, since), until);
  }

  /**
   * For each second. A sliver of a slice would make a peak of one sample.
   * @param {number} amount @param {number} slice
   */
  rate(amount, slice) {
    const lengthUsec = this.startUsec(slice + 1) - this.startUsec(slice);
    return 1e6 * amount / Math.max(lengthUsec, this.slices.step_usec / 2);
  }

  /** @param {number} rate */
  formatRate(rate) {
    const {unit, event} = this.page.profile.about;
    if (unit !== "ns") return `${formatAmount(rate, unit)} a second`;
    return `${threeDigits(rate / 1e9)} ${event === "wall" ? "threads" : "CPUs"}`;
  }

  /** @param {number} usec */
  formatTime(usec, stepUsec = this.slices.step_usec) {
    const span = this.side.window;
    if (span.wall_clock === false) return formatDuration((usec - span.since_usec) * 1e3);
    const day = span.until_usec - span.since_usec > 86400e6 ? `${formatDay(usec).slice(5)} ` : "";
    return day + formatClock(usec, stepUsec);
  }

  /** @param {number} first @param {number} end */
  formatSpan(first, end) {
    return `${this.formatTime(this.startUsec(first))} to ${this.formatTime(this.startUsec(end))}`;
  }

  /** @param {number} usec */
  xOf(usec) {
    const {since_usec: since, until_usec: until} = this.side.window;
    return Math.round(this.canvas.clientWidth * (usec - since) / Math.max(until - since, 1));
  }

  /** @param {number} x */
  sliceAt(x) {
    const {since_usec: since, until_usec: until} = this.side.window;
    const usec = since + (until - since) * x / this.canvas.clientWidth;
    const slice = Math.floor((usec - this.slices.origin_usec) / this.slices.step_usec);
    return Math.min(Math.max(slice, 0), this.slices.count - 1);
  }

  listen() {
    const {canvas, page} = this;
    canvas.addEventListener("pointerdown", event => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = {from: this.sliceAt(event.offsetX), x: event.offsetX, hasMoved: false};
    });
    canvas.addEventListener("pointermove", event => {
      const {drag} = this, slice = this.sliceAt(event.offsetX);
      if (drag && (drag.hasMoved || Math.abs(event.offsetX - drag.x) > 2)) {
        drag.hasMoved = true;
        page.setSpan(Math.min(drag.from, slice), Math.max(drag.from, slice) + 1);
      }
      showTooltip(event, drag ? null : this.describe(slice));
    });
    canvas.addEventListener("pointerup", () => {
      const {drag} = this;
      if (drag && !drag.hasMoved && page.hasSpan()) page.setSpan(0, this.slices.count);
      else if (drag && !drag.hasMoved) page.setSpan(drag.from, drag.from + 1);
    });
    canvas.addEventListener("lostpointercapture", () => (this.drag = null));
    canvas.addEventListener("pointerleave", event => showTooltip(event, null));
  }

  /**
   * Moves the span or its end by a step. Without a span, it chooses a step at that side.
   * @param {number} direction @param {boolean} endOnly
   */
  nudge(direction, endOnly) {
    const {first, end} = this.page.span, {count} = this.slices, step = Math.ceil(count / 100);
    const by = Math.min(Math.max(direction * step, endOnly ? first + 1 - end : -first), count - end);
    if (this.page.hasSpan() || endOnly) this.page.setSpan(endOnly ? first : first + by, end + by);
    else if (direction > 0) this.page.setSpan(0, step);
    else this.page.setSpan(count - step, count);
  }

  /** @param {number} slice @returns {Description} */
  describe(slice) {
    const since = this.startUsec(slice), until = this.startUsec(slice + 1);
    const marks = this.slices.marks.filter(mark => mark.time_usec >= since && mark.time_usec < until);
    const gaps = this.side.quality.gaps.filter(gap => gap.since_usec < until && gap.until_usec > since);
    return {
      title: this.formatSpan(slice, slice + 1),
      notes: [
        this.formatRate(this.rate(this.totals[slice], slice)),
        ...marks.map(mark => `Mark: ${mark.name}`),
        ...gaps.map(gap => `Not recorded: ${gap.cause}`),
      ],
      rows: [],
    };
  }

  draw() {
    const context = beginDrawing(this.canvas), {palette} = this.page;
    const width = this.canvas.clientWidth, floor = this.canvas.clientHeight - AXIS_HEIGHT;
    const peak = Math.max(...this.totals.map((amount, slice) => this.rate(amount, slice)));
    context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    context.fillStyle = palette.panel;
    context.fillRect(0, 0, width, floor);
    this.drawBars(context, floor, (floor - STRIP_HEADROOM) / (peak || 1));
    this.drawGaps(context, floor);
    if (this.page.hasSpan()) this.drawSpan(context, floor);
    this.drawAxis(context, floor);
    const label = `Peak ${this.formatRate(peak)}`;
    context.fillStyle = palette.muted;
    context.fillText(label, 6, STRIP_HEADROOM / 2 + 1);
    this.drawMarks(context, floor, context.measureText(label).width + 12);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor @param {number} scale */
  drawBars(context, floor, scale) {
    const {palette} = this.page, {count} = this.slices;
    const edges = Array.from({length: count + 1}, (_, slice) => this.xOf(this.startUsec(slice)));
    const tops = new Float64Array(count).fill(floor);
    /** @type {(amounts: Float64Array, colour: string) => void} */
    const pile = (amounts, colour) => {
      context.fillStyle = colour;
      amounts.forEach((amount, slice) => {
        if (!amount) return;
        const height = this.rate(amount, slice) * scale;
        const width = Math.max(edges[slice + 1] - edges[slice], 1);
        context.fillRect(edges[slice], tops[slice] -= height, width > 5 ? width - 1 : width, height);
      });
    };
    this.byKind.forEach((amounts, kind) => pile(amounts, palette.ofKind(kind)));
    tops.fill(floor);
    if (this.matched) pile(this.matched, palette.match);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor */
  drawGaps(context, floor) {
    context.save();
    context.beginPath();
    for (const gap of this.side.quality.gaps) {
      const x = this.xOf(gap.since_usec);
      context.rect(x, 0, Math.max(this.xOf(gap.until_usec) - x, 2), floor);
    }
    context.clip();
    context.beginPath();
    for (let x = -floor; x < this.canvas.clientWidth; x += 6) {
      context.moveTo(x, floor);
      context.lineTo(x + floor, 0);
    }
    context.globalAlpha = 0.55;
    context.strokeStyle = this.page.palette.warning;
    context.stroke();
    context.restore();
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor */
  drawSpan(context, floor) {
    const {span, palette} = this.page;
    const left = this.xOf(this.startUsec(span.first)), right = this.xOf(this.startUsec(span.end));
    context.globalAlpha = 0.65;
    context.fillStyle = palette.page;
    context.fillRect(0, 0, left, floor);
    context.fillRect(right, 0, this.canvas.clientWidth - right, floor);
    context.globalAlpha = 1;
    context.strokeStyle = palette.accent;
    context.lineWidth = 2;
    context.strokeRect(left, 1, right - left, floor - 1);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} floor */
  drawAxis(context, floor) {
    const {since_usec: since, until_usec: until, wall_clock: wallClock} = this.side.window;
    const width = this.canvas.clientWidth, least = (until - since) * TICK_SPACING / width;
    const step = TICK_STEPS_USEC.find(usec => usec >= least) || least;
    // Ticks fall on round times of the local clock.
    const origin = wallClock === false ? since : new Date(since / 1e3).getTimezoneOffset() * 60e6;
    context.fillStyle = this.page.palette.line;
    context.fillRect(0, floor, width, 1);
    context.fillStyle = this.page.palette.muted;
    for (let usec = origin + Math.ceil((since - origin) / step) * step; usec < until; usec += step) {
      const x = this.xOf(usec), label = this.formatTime(usec, step);
      context.fillRect(x, floor, 1, 5);
      if (x + context.measureText(label).width + 4 < width)
        context.fillText(label, x + 4, floor + AXIS_HEIGHT / 2 + 2);
    }
  }

  /**
   * A name reaches at most to the next mark, and none is written left of `free`.
   * @param {CanvasRenderingContext2D} context @param {number} floor @param {number} free
   */
  drawMarks(context, floor, free) {
    const {marks} = this.slices;
    context.fillStyle = this.page.palette.accent;
    marks.forEach((mark, index) => {
      const x = this.xOf(mark.time_usec), next = marks[index + 1], start = Math.max(x + 5, free);
      const room = (next ? this.xOf(next.time_usec) : this.canvas.clientWidth) - start - 4;
      const top = x < free ? STRIP_HEADROOM : 0;
      context.fillRect(x, top, 1.5, floor - top);
      if (room > 20) context.fillText(fitLabel(context, mark.name, room), start, STRIP_HEADROOM / 2 + 1);
    });
  }
}
