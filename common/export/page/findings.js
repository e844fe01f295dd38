/* The list of what was unusual, and the view that is each finding's evidence. */
import {defaultState} from "./address.js";
import {button, element, fill, make, noticeOfSlot, setNotice} from "./dom.js";
import {NO_FILTERS} from "./filters.js";
import {chooseRange} from "./span_input.js";
import {SECOND} from "./units.js";

const FIRST_FINDINGS = 5;
/** The axis shows this many times the finding's length on each side of it. */
const SURROUNDINGS = 3;

/**
 * Its evidence is a command line of perfctl, and the view shows the same.
 * @param {App} app @param {Finding} finding
 */
export function openFinding(app, finding) {
  const {evidence} = finding, [first, end] = app.model.extent;
  /** @param {string} name */
  const option = name => evidence.includes(`--${name}`) ? evidence[evidence.indexOf(`--${name}`) + 1] : "";
  const at = Math.round(Number(option("at").slice(1)) * SECOND);
  const length = parseInt(option("for"), 10) * (option("for").endsWith("ms") ? 1e3 : SECOND);
  const isChart = evidence[0] === "timeline", margin = Math.max(isChart ? 0 : SURROUNDINGS * length, SECOND);
  const filters = {...NO_FILTERS, service: option("service"), unit: option("unit"), container: option("container"),
    pid: option("pid"), process: option("pid") && finding.service, tid: option("tid")};
  const isWall = evidence.includes("--wall"), {session, last, flipped} = app.state;
  app.details.scrollBack();
  chooseRange(app, [Math.max(at - margin, first), Math.min(at + length + margin, end)], {
    ...defaultState(), ...filters, session, last, flipped,
    page: "profile",
    span: isChart ? [finding.since_usec, finding.until_usec] : [at, at + length],
    before: evidence[0] === "diff" ? [at - length, at] : null,
    measure: isWall ? "wall" : ["memory", "heap"].find(name => evidence.includes(`--${name}`)) || "cpu",
    lanes: isWall || (isChart && finding.kind !== "memory"),
    frames: option("frames"),
    sym: finding.sym || "",
    dso: finding.dso || "",
    finding: finding.summary,
  });
}

export class Findings {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** @type {Slot<Explanation>} */
    this.slot = app.model.addSlot();
    this.showsAll = false;
    /**
     * While the page follows the present, the window that was last explained.
     * @type {Span | null}
     */
    this.explained = null;
  }

  /**
   * Returns those that are listed.
   * @param {boolean} mustWait
   */
  draw(mustWait) {
    const {app, slot} = this, {model} = app, {range} = model;
    // Explaining is dear, so it does not keep up with every step.
    if (!app.state.follow || !this.explained || Math.abs(range[1] - this.explained[1]) > 15 * SECOND ||
      Math.abs(range[0] - this.explained[0]) > 15 * SECOND) this.explained = range;
    slot.ask("Explain", model.question(this.explained), mustWait);
    const {findings, usual} = slot.value || {findings: [], usual: []}, all = [...findings, ...usual];
    setNotice(element("findings-holder"), noticeOfSlot(app, slot, "Looking for what was unusual…") ||
      (all.length ? null : {kind: "empty", text: "Nothing was unusual."}), app.isStale(slot));
    const listed = this.showsAll ? all : all.slice(0, FIRST_FINDINGS);
    const showAll = () => {
      this.showsAll = true;
      app.redraw();
    };
    fill(element("findings"), [slot.value, this.showsAll], () => [...listed.map((finding, at) => make("li", "",
      button(at < findings.length ? "" : "usual", () => openFinding(app, finding),
        make("span", "number", at < findings.length ? String(at + 1) : "↻"), make("span", "kind", finding.kind),
        make("span", "summary", finding.summary), make("span", "evidence", "Evidence ›")))),
    ...listed.length < all.length
      ? [make("li", "", button("more", showAll, `Show ${all.length - listed.length} more`))] : []]);
    return listed.slice(0, findings.length);
  }
}
