/* The header and the bar below it: the session, the pages, how far back, the measure and the quality. */
import {defaultState} from "./address.js";
import {element, fill, fillSelect, listen, listenToValue, make, openDialog, setEnabled, setPressed,
  setText} from "./dom.js";
import {formatCounted, formatSpan} from "./units.js";

const LENGTHS = [["60", "minute"], ["300", "5 minutes"], ["900", "15 minutes"], ["3600", "hour"], ["21600", "6 hours"],
  ["86400", "24 hours"], ["604800", "7 days"], ["2592000", "30 days"], ["31622400", "year"]];
const LISTED_GAPS = 20;

export class Header {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** A button with data-set="KEY=VALUE" sets that in the state, and one with data-toggle="KEY" turns it. */
    this.switches = [...document.querySelectorAll("button")].filter(({dataset}) => dataset.set || dataset.toggle)
      .map(target => {
        const [key, value] = (target.dataset.set || target.dataset.toggle || "").split("=");
        const isOn = () => app.state[/** @type {keyof State} */ (key)] === (value || true);
        target.addEventListener("click", () => app.set({[key]: value || !isOn()}));
        return {target, isOn};
      });
    listenToValue("session", session => app.set({...defaultState(), session, page: app.state.page}));
    listenToValue("last", last => {
      app.model.moveOn();
      if (last) app.set({last: Number(last), range: null, span: null, before: null, finding: ""});
    });
    listen("follow", () => this.toggleFollowing());
    listen("theme", () => app.toggleTheme());
    listen("help", () => openDialog("help-dialog"));
    listen("quality", () => openDialog("quality-dialog"));
    listen("finding-close", () => app.set({finding: ""}));
    listen("finding-source", () => app.set({tab: "source"}));
    for (const dialog of document.querySelectorAll("dialog")) {
      dialog.addEventListener("click", ({target, clientX: x, clientY: y}) => {
        const {left, right, top, bottom} = dialog.getBoundingClientRect();
        const isOutside = target === dialog && (x < left || x > right || y < top || y > bottom);
        if (isOutside || /** @type {Element} */ (target).matches(".close")) dialog.close();
      });
    }
  }

  /** It keeps the length of the range. */
  toggleFollowing() {
    const {app} = this, {state, model} = app, {range} = model;
    if (state.follow) {
      app.set({follow: false, range});
      return;
    }
    model.moveOn();
    app.set({follow: true, range: null, span: null, before: null, finding: "",
      last: state.range ? Math.max(Math.round((range[1] - range[0]) / 1e6), 5) : state.last});
  }

  /** @param {Quality | null} quality  Of the front page. */
  draw(quality) {
    const {state, model: {catalog, session, choice, whole}} = this.app, sessions = catalog ? catalog.sessions : [];
    for (const {target, isOn} of this.switches) setPressed(target, isOn());
    const offersSessions = sessions.length > Number(!!session);
    setText(element("title"), session && !offersSessions ? session.name : "perfd");
    element("title").title = session ? session.target : "";
    document.title = session ? `${session.name} · perfd` : "perfd";
    element("session").hidden = !offersSessions;
    fillSelect(element("session"),
      sessions.map(({name, state: own}) => [name, own === "recording" ? name : `${name} (${own})`]),
      session ? session.name : "");

    const lengths = LENGTHS.map(([seconds, label]) => [seconds, `Last ${label}`]);
    if (state.range) lengths.push(["", "Chosen range"]);
    else if (!LENGTHS.some(([seconds]) => Number(seconds) === state.last))
      lengths.push([String(state.last), `Last ${state.last} s`]);
    fillSelect(element("last"), lengths, state.range ? "" : String(state.last));
    element("follow").hidden = !catalog || !catalog.hasDaemon;
    setPressed(element("follow"), state.follow);
    setEnabled("follow", state.follow || (!!session && session.state === "recording"));
    element("finding").hidden = !state.finding;
    element("finding-source").hidden = !state.sym || state.tab === "source";
    setText(element("finding-text"), state.finding);
    this.drawQuality(choice && choice.profile, quality || (whole.value && whole.value.quality));
  }

  /** @param {Profile | null} profile @param {Quality | null} quality */
  drawQuality(profile, quality) {
    const {session, hasClock} = this.app.model, sides = profile ? profile.head.sides : [];
    const problems = [
      ...session && session.state === "failed" ? [`The session has failed: ${session.reason}`] : [],
      ...sides.flatMap((side, at) => side.problems.map(
        problem => sides.length > 1 ? `${at ? "After" : "Before"}: ${problem}` : problem)),
      ...profile || !quality ? [] : [...quality.warnings, ...quality.gaps.slice(0, LISTED_GAPS).map(gap =>
        `${gap.partial ? "Partly" : "Not"} recorded from ` +
        `${formatSpan([gap.since_usec, gap.until_usec], hasClock)}: ${gap.cause}`)],
    ];
    const badge = element("quality");
    // Totals say nothing of names and stacks, so only a profile can be called complete.
    badge.hidden = !profile && !problems.length;
    badge.classList.toggle("incomplete", problems.length > 0);
    setText(badge, problems.length ? formatCounted(problems.length, "caveat") : "Complete");
    fill(element("problems"), [problems.join()], () => (problems.length ? problems
      : ["Nothing: no sample was lost, and all have whole stacks and names."]).map(problem => make("li", "", problem)));
  }
}
