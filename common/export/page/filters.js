/* The filters of tasks: their chips, and the dialog that offers what ran in the span. */
import {button, element, fill, fillSelect, listen, listenToValue, make, openDialog} from "./dom.js";
import {chooseRange} from "./span_input.js";
import {formatClock, formatDay, formatShare} from "./units.js";

const MOST_OFFERED = 200;

export const NO_FILTERS = {service: "", unit: "", container: "", pid: "", process: "", tid: ""};

/** @param {Part} part @returns {Partial<State>} */
export function filterOfService({name, unit = "", container = "", pids}) {
  return {...NO_FILTERS, unit, container,
    ...pids ? {pid: pids.join(), process: name} : unit || container ? {} : {service: name}};
}

export class Filters {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** Each list is narrowed by the ones above it. `own` names the parameters that it replaces. */
    this.lists = [
      {by: "service", own: ["services", "units", "containers", "pids", "tids"], all: NO_FILTERS,
        filter: filterOfService,
        chosen: () => app.state.service || app.state.unit || app.state.container || app.state.process,
        value: (/** @type {Part} */ part) => part.name},
      {by: "process", own: ["pids", "tids"], all: {pid: "", process: "", tid: ""},
        filter: (/** @type {Part} */ part) => ({pid: String(part.pid), process: part.name, tid: ""}),
        chosen: () => app.state.pid, value: (/** @type {Part} */ part) => String(part.pid)},
      {by: "thread", own: ["tids"], all: {tid: ""}, filter: (/** @type {Part} */ part) => ({tid: String(part.tid)}),
        chosen: () => app.state.tid, value: (/** @type {Part} */ part) => String(part.tid)},
    ].map(list => ({...list, slot: /** @type {Slot<Breakdown>} */ (app.model.addSlot())}));
    for (const {by, all, filter, value, slot} of this.lists) {
      listenToValue(`by-${by}`, chosen => {
        const part = slot.value && slot.value.parts.find(own => value(own) === chosen);
        if (part || !chosen) app.set({...part ? filter(part) : all, zoom: [], callers: [], finding: ""});
      });
    }
    const fields = ["since", "until"].map(id => /** @type {HTMLInputElement} */ (element(id)));
    listen("open-filters", () => {
      fields.forEach((field, at) =>
        field.value = `${formatDay(app.model.range[at])}T${formatClock(app.model.range[at], 1e6)}`);
      openDialog("filter-dialog");
      app.redraw();
    });
    for (const {id} of fields) {
      listenToValue(id, () => {
        const [since, until] = fields.map(field => new Date(field.value).getTime() * 1e3);
        app.model.moveOn();
        if (since < until) chooseRange(app, [since, until], {span: null, before: null});
      });
    }
    listenToValue("frames", frames => app.set({frames, zoom: [], callers: []}));
    listenToValue("inline", () => app.set({inline: !app.state.inline, zoom: [], callers: []}));
  }

  draw() {
    const {app} = this, {service, unit, container, pid, process, tid, frames, inline} = app.state;
    const pids = pid.includes(",") ? `${pid.split(",").length} processes` : pid;
    /** @type {[string, string, Partial<State>][]} */
    const chips = [
      ["Service", service, {service: ""}],
      ["Unit", unit, {unit: ""}],
      ["Container", container, {container: ""}],
      ["Process", pid && (process ? `${process} (${pids})` : pids), {pid: "", process: ""}],
      ["Thread", tid, {tid: ""}],
      ["Frames", frames, {frames: ""}],
    ];
    fill(element("filter-chips"), [JSON.stringify(chips)], () => chips.filter(([, value]) => value)
      .map(([label, value, changes]) => button("", () => app.set(changes), label, make("b", "", value), "×")));
    if (!element("filter-dialog").hasAttribute("open")) return;
    Object.assign(element("frames"), {value: frames});
    Object.assign(element("inline"), {checked: inline});
    this.lists.forEach(({by, own, chosen, value, slot}, at) => {
      /** @type {CallParameters} */
      const question = {...app.model.question(app.state.span || app.model.range), by, columns: 2, limit: MOST_OFFERED,
        wall: ["wall", "wakers"].includes(app.state.measure)};
      for (const name of own) delete question[name];
      slot.ask("Breakdown", question, at > 0 && this.lists[at - 1].slot.isLoading);
      const reply = slot.value, options = !reply ? [] : reply.parts.map(part =>
        [value(part), `${part.name} ${at ? `${value(part)} ` : ""}· ${formatShare(part.total, reply.whole.total)}`]);
      if (chosen() && !options.some(([known]) => known === chosen())) options.push([chosen(), chosen()]);
      const all = slot.isLoading ? "All (reading…)" : slot.error ? `All (${slot.error.message})` : "All";
      fillSelect(element(`by-${by}`), [["", all], ...options], chosen());
    });
  }
}
