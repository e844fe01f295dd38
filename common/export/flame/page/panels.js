/* The text around the graph: header, legend, tooltip and status line. Names are untrusted, so text
 * only ever enters the document as text nodes. */

/** @typedef {{title: string, notes: string[], rows: string[][]}} Description */

const SIDE_NAMES = ["Before", "After"];
const LONGEST_TOOLTIP_NAME = 600;

/** @param {string} tag @param {...(string | Node)} content */
function make(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

/**
 * An amount of one side, on the comparison's basis if there is one.
 * @param {About} about @param {number} side @param {number} amount
 */
function formatScaled(about, side, amount) {
  const isRate = about.comparison && about.comparison.basis === "rate";
  const scaled = isRate ? amount * (about.sides[side].scale || 0) : amount;
  return scaled ? formatAmount(scaled, about.unit) + (isRate ? "/s" : "") : "0";
}

/** @param {About} about @param {Side} side @param {number} index */
function describeSide(about, side, index) {
  return make("div",
    about.comparison ? `${SIDE_NAMES[index]}: ` : "",
    make("b", formatAmount(side.total, about.unit)),
    ` of ${about.event} in ${formatCounted(side.samples, "sample")} · `,
    `${formatDuration(side.recorded_ns)} recorded · ${formatWindow(side.window)}`);
}

/** @param {About} about */
function describeChange(about) {
  const [before, after] = about.sides;
  const total = `${formatChange(before.total, after.total)} in total`;
  const rates = about.sides.map(side => side.total / side.recorded_ns);
  const rate = `${formatChange(rates[0], rates[1])} per second`;
  const [chosen, other] =
    about.comparison && about.comparison.basis === "rate" ? [rate, total] : [total, rate];
  return make("div", "Change: ", make("b", chosen), `, which the colours show · ${other}`);
}

/** @param {About} about */
function showHeader(about) {
  const title = [...new Set(about.sides.map(side => side.title))].join(" → ");
  document.title = `${title} · flame graph`;
  element("title").textContent = title;
  element("sides").append(...about.sides.map((side, index) => describeSide(about, side, index)));
  if (about.comparison) element("sides").append(describeChange(about));

  const problems = about.sides.flatMap((side, index) =>
    side.problems.map(line => about.comparison ? `${SIDE_NAMES[index]}: ${line}` : line));
  const lines = problems.length ? problems : ["Nothing was lost, truncated or unnamed."];
  element("quality").classList.toggle("incomplete", problems.length > 0);
  element("quality-summary").textContent =
    problems.length ? `${formatCounted(problems.length, "note")} on quality` : "Complete";
  element("problems").append(...lines.map(line => make("li", line)));
}

/** @param {Profile} profile @param {Palette} palette */
function showLegend({about, frames}, palette) {
  const kinds = [...new Set(frames.map(frame => frame.kind))].sort((a, b) => a - b);
  const entries = about.comparison
    ? [["Less", palette.ofChange(3, 2)], ["Within noise", palette.unchanged],
      ["More", palette.ofChange(2, 3)]]
    : kinds.map(kind => [about.kinds[kind].label, palette.ofKind(kind)]);
  element("legend").replaceChildren(...entries.map(([label, colour]) => {
    const swatch = make("i");
    swatch.style.background = colour;
    return make("li", swatch, label);
  }));
}

/** @param {Page} page @param {Box} box */
function sideRows({profile: {about}, view}, box) {
  const amounts = [0, 1].map(side => view.amount(box, side));
  const [before, after] = scaledAmounts(about, view, box);
  return [
    ...amounts.map((amount, side) => [
      SIDE_NAMES[side], formatScaled(about, side, amount),
      formatCounted(view.samples(box, side), "sample"),
    ]),
    ["Change", formatChange(before, after), hasChanged(about, [before, after]) ? "" : "within noise"],
  ];
}

/** @param {Page} page @param {Box} box */
function shareRows(page, box) {
  const {view, zoom} = page, {unit} = page.profile.about;
  const amount = page.amount(box), whole = page.amount(view.root);
  const self = view.children(box).reduce((left, child) => left - page.amount(child), amount);
  const rows = [["Total", formatAmount(amount, unit), formatShare(amount, whole)]];
  if (!page.isInverted() && box.depth > 1)
    rows.push(["Self", formatAmount(self, unit), formatShare(self, whole)]);
  if (zoom.parent && box.depth > zoom.depth)
    rows.push(["Of the zoom", "", formatShare(amount, page.amount(zoom))]);
  // A wait is one sample, in the slice where it starts, so a span has no count of its own.
  if (page.profile.about.event === "wall" && page.hasSpan()) return rows;
  return [...rows, ["Samples", formatCount(view.samples(box, 0)), ""]];
}

/** @param {Page} page @param {Box} box @returns {Description} */
function describeBox(page, box) {
  const {about, frames} = page.profile, {name, file, kind} = frames[box.frame];
  return {
    title: name,
    notes: box.parent ? [[about.kinds[kind].label, file].filter(Boolean).join(" · ")] : [],
    rows: about.comparison ? sideRows(page, box) : shareRows(page, box),
  };
}

/**
 * Beside the pointer, on whichever side has room.
 * @param {MouseEvent} event @param {Description | null} description
 */
function showTooltip({clientX, clientY}, description) {
  const tooltip = element("tooltip"), offset = 14;
  tooltip.hidden = !description;
  if (!description) return;
  const {title, notes, rows} = description;
  const table = make("table", ...rows.map(row => make("tr", ...row.map(cell => make("td", cell)))));
  tooltip.replaceChildren(
    make("b", title.length > LONGEST_TOOLTIP_NAME ? `${title.slice(0, LONGEST_TOOLTIP_NAME)}…` : title),
    ...notes.map(note => make("div", note)), rows.length ? table : "");
  const {offsetWidth: width, offsetHeight: height} = tooltip;
  const x = Math.min(clientX + offset, window.innerWidth - width - offset);
  const y = clientY + offset + height < window.innerHeight ? clientY + offset : clientY - height - offset;
  tooltip.style.transform = `translate(${Math.max(x, 0)}px, ${Math.max(y, 0)}px)`;
}

/** @param {Description} description */
function showStatus({title, rows}) {
  const figures = rows.map(([label, ...cells]) => ` · ${label} ${cells.filter(Boolean).join(", ")}`);
  element("status").replaceChildren(make("b", title), ...figures);
}
