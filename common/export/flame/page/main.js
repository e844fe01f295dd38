/* What the reader has chosen, and the events that change it. A change asks for one update, at the
 * browser's next frame. */

/** @type {Record<string, [number, number]>} Right and down. */
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

/**
 * Text matches in any letter case, and /pattern/ as a regular expression. Throws for a bad one.
 * @param {string} typed
 * @returns {(name: string) => boolean}
 */
function searchTest(typed) {
  const [, source, flags] = /^\/(.+)\/(i?)$/.exec(typed) || [];
  const pattern = source ? new RegExp(source, flags) : null, lower = typed.toLowerCase();
  return name => pattern ? pattern.test(name) : name.toLowerCase().includes(lower);
}

class Page {
  constructor() {
    this.profile = new Profile();
    const {about} = this.profile;
    this.columns = about.slices ? about.slices.count : about.sides.length;
    this.span = {first: 0, end: this.columns};
    /** The one that gives the widths. */
    this.side = about.sides.length - 1;
    this.views = [new TopDownView(this.profile), new InvertedView(this.profile)];
    this.view = this.views[0];
    this.zoom = this.view.root;
    /** @type {Box | null} Under the pointer, or reached by the keys. */
    this.current = null;
    /** @type {{frames: Uint8Array, stacks: Uint8Array} | null} */
    this.matches = null;
    this.searchField = /** @type {HTMLInputElement} */ (element("search"));
    this.palette = new Palette(this.profile, matchMedia("(prefers-color-scheme: dark)").matches);
    this.graph = new Graph(this);
    this.strip = about.slices && new Strip(this, about.slices);
    /** @type {Set<"weights" | "layout" | "picture">} What the next update must redo. */
    this.stale = new Set(["weights"]);

    document.body.classList.toggle("compares", Boolean(about.comparison));
    element("time").hidden = !about.slices;
    element("widths").hidden = !about.comparison;
    showHeader(about);
    showLegend(this.profile, this.palette);
    this.listen();
    this.update();
  }

  /** @param {Box} box */
  amount(box) {
    return this.view.amount(box, this.side);
  }

  /**
   * Of its amount, the part in stacks that the search matches. A stack counts once.
   * @param {Box} box
   */
  matched(box) {
    return this.matches ? this.view.amount(box, this.profile.about.sides.length) : 0;
  }

  /** @param {Box} box */
  colour(box) {
    const {palette, view} = this, {about} = this.profile;
    if (this.matches && this.matches.frames[box.frame]) return palette.match;
    if (!about.comparison) return palette.ofFrame(box.frame);
    const amounts = scaledAmounts(about, view, box);
    return hasChanged(about, amounts) ? palette.ofChange(amounts[0], amounts[1]) : palette.unchanged;
  }

  hasSpan() {
    return this.span.end - this.span.first < this.columns;
  }

  isInverted() {
    return this.view === this.views[1];
  }

  /** @param {"weights" | "layout" | "picture"} what  Each implies those after it. */
  invalidate(what) {
    if (!this.stale.size) requestAnimationFrame(() => this.update());
    this.stale.add(what);
  }

  /** Each side's weights, and then those of the matches. */
  weigh() {
    const {profile, span, matches} = this;
    const sides = this.strip ? [profile.weigh(span.first, span.end)]
      : profile.about.sides.map((_, side) => profile.weigh(side, side + 1));
    if (!matches) return sides;
    const {samples} = sides[this.side], amounts = sides[this.side].amounts.slice();
    for (let stack = 0; stack < amounts.length; stack++) amounts[stack] *= matches.stacks[stack];
    return [...sides, {samples, amounts}];
  }

  update() {
    const {stale} = this;
    if (!stale.size) return;
    if (stale.has("weights")) this.view.setWeights(this.weigh());
    if (stale.has("weights") || stale.has("layout")) {
      this.graph.layOut();
      if (this.strip) this.strip.draw();
      this.showControls();
    }
    this.graph.draw();
    showStatus(describeBox(this, this.current || this.zoom));
    stale.clear();
  }

  showControls() {
    const pressed = {
      "top-down": !this.isInverted(), "inverted": this.isInverted(),
      "before": this.side === 0, "after": this.side === 1,
    };
    for (const [id, isPressed] of Object.entries(pressed))
      element(id).setAttribute("aria-pressed", String(isPressed));
    element("reset").toggleAttribute("disabled", !this.zoom.parent && !this.hasSpan());
    element("theme").textContent = this.palette.isDark ? "Light" : "Dark";
    if (this.strip)
      element("span").replaceChildren(this.hasSpan()
        ? make("b", this.strip.formatSpan(this.span.first, this.span.end))
        : "Drag across the strip to choose a span");
    if (this.matches) this.showMatched();
  }

  showMatched() {
    const matched = this.matched(this.view.root);
    element("matches").replaceChildren(
      make("b", formatShare(matched, this.amount(this.view.root))),
      ` matched · ${formatScaled(this.profile.about, this.side, matched)}`);
  }

  /** @param {number} first @param {number} end */
  setSpan(first, end) {
    this.span = {first, end};
    this.invalidate("weights");
  }

  /** @param {Box} box */
  setZoom(box) {
    this.zoom = box;
    this.invalidate("layout");
  }

  /** @param {Box | null} box */
  setCurrent(box) {
    if (box !== this.current) this.invalidate("picture");
    this.current = box;
  }

  /** @param {boolean} isInverted */
  setInverted(isInverted) {
    this.view = this.views[Number(isInverted)];
    this.zoom = this.view.root;
    this.current = null;
    this.graph.scroller.scrollTop = 0;
    element("tooltip").hidden = true;
    this.invalidate("weights");
  }

  /** @param {number} side */
  setSide(side) {
    this.side = side;
    this.invalidate("weights");
  }

  /** @param {boolean} isDark */
  setDark(isDark) {
    this.palette = new Palette(this.profile, isDark);
    showLegend(this.profile, this.palette);
    this.invalidate("layout");
  }

  /** @param {string} typed */
  search(typed) {
    if (this.searchField.value !== typed) this.searchField.value = typed;
    this.matches = null;
    element("matches").textContent = "";
    try {
      if (typed.trim()) this.matches = this.match(searchTest(typed.trim()));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      element("matches").textContent = error.message;
    }
    if (this.strip) this.strip.highlight(this.matches && this.matches.stacks);
    this.invalidate("weights");
  }

  /** @param {(name: string) => boolean} test */
  match(test) {
    // Frame 0 is the root's, whose name is ours.
    const frames = Uint8Array.from(this.profile.frames, ({name}, id) => Number(id > 0 && test(name)));
    return {frames, stacks: this.profile.stacksThrough(frames)};
  }

  reset() {
    this.setZoom(this.view.root);
    this.setSpan(0, this.columns);
  }

  /** Undoes one thing. */
  escape() {
    const open = document.querySelector("details[open]");
    if (open) open.removeAttribute("open");
    else if (this.searchField.value) this.search("");
    else if (this.zoom.parent) this.setZoom(this.view.root);
    else this.reset();
  }

  /** @param {KeyboardEvent} event @param {[number, number]} direction */
  move(event, [right, down]) {
    const {strip, graph, current} = this;
    if (strip && event.target === strip.canvas && right) {
      strip.nudge(right, event.shiftKey);
      return;
    }
    const box = current && graph.find(current) ? graph.neighbour(current, right, down) : this.zoom;
    graph.canvas.focus({preventScroll: true});
    graph.scrollTo(box);
    element("tooltip").hidden = true;
    this.setCurrent(box);
  }

  /** @param {KeyboardEvent} event @returns {(() => unknown) | undefined} */
  actionFor(event) {
    const {key, target} = event, box = this.current || this.zoom;
    const {name} = this.profile.frames[box.frame];
    const focusGraph = () => this.graph.canvas.focus({preventScroll: true});
    if (event.ctrlKey || event.metaKey || event.altKey)
      return key === "f" && !event.altKey ? () => this.searchField.select() : undefined;
    if (target === this.searchField && key === "Escape") return () => [this.search(""), focusGraph()];
    if (target === this.searchField) return key === "Enter" ? focusGraph : undefined;
    if (key === "Enter" && target !== this.graph.canvas && target !== document.body) return undefined;
    if (key in ARROWS) return () => this.move(event, ARROWS[key]);
    /** @type {Record<string, () => unknown>} */
    const actions = {
      "enter": () => this.setZoom(box),
      "backspace": () => this.setZoom(this.zoom.parent || this.zoom),
      "escape": () => this.escape(),
      "0": () => this.reset(),
      "/": () => this.searchField.select(),
      "?": () => element("help").toggleAttribute("open"),
      "s": () => this.search(`/^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`),
      "c": () => navigator.clipboard && navigator.clipboard.writeText(name),
      "i": () => this.setInverted(!this.isInverted()),
      "t": () => this.setDark(!this.palette.isDark),
      "b": () => this.setSide((this.side + 1) % this.profile.about.sides.length),
    };
    return actions[key.toLowerCase()];
  }

  listen() {
    const {graph} = this, {canvas} = graph;
    const buttons = {
      "top-down": () => this.setInverted(false),
      "inverted": () => this.setInverted(true),
      "before": () => this.setSide(0),
      "after": () => this.setSide(1),
      "reset": () => this.reset(),
      "theme": () => this.setDark(!this.palette.isDark),
    };
    for (const [id, action] of Object.entries(buttons)) element(id).addEventListener("click", action);
    document.addEventListener("pointerdown", event => {
      const open = document.querySelector("details[open]");
      if (open && !event.composedPath().includes(open)) open.removeAttribute("open");
    });
    this.searchField.addEventListener("input", () => this.search(this.searchField.value));
    document.addEventListener("keydown", event => {
      const action = this.actionFor(event);
      if (!action) return;
      event.preventDefault();
      this.update(); // a key can follow another within one frame
      action();
    });

    /** @type {(event: MouseEvent, box: Box | null) => void} */
    const point = (event, box) => {
      canvas.style.cursor = box ? "pointer" : "";
      this.setCurrent(box);
      showTooltip(event, box && describeBox(this, box));
    };
    canvas.addEventListener("pointermove", event => {
      this.update();
      point(event, graph.boxAt(event));
    });
    canvas.addEventListener("pointerleave", event => point(event, null));
    canvas.addEventListener("click", event => this.setZoom(graph.boxAt(event) || this.zoom));
    graph.scroller.addEventListener("scroll", () => this.invalidate("picture"));
    new ResizeObserver(() => this.invalidate("layout")).observe(graph.scroller);
    matchMedia("(prefers-color-scheme: dark)")
      .addEventListener("change", event => this.setDark(event.matches));
  }
}

const page = new Page();
