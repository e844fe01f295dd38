/* The chosen function's source and disassembly, with each line's and instruction's share of it. */
import {button, element, fill, make, noticeOfSlot} from "./dom.js";
import {RowList, shareCell} from "./row_list.js";
import {fileName, formatAmount, formatCount} from "./units.js";

/** Of more lines or instructions, those around the hottest are shown, and all that have samples. */
const MOST_CODE_ROWS = 4000;

/**
 * By its own time, or else by that of what it calls.
 * @param {Shares[]} items
 */
function hottestOf(items) {
  /** @type {(key: "self" | "children") => number} */
  const by = key => items.reduce((best, item, at) => (item[key] || 0) > (items[best][key] || 0) ? at : best, 0);
  const [own, calling] = [by("self"), by("children")];
  return !items.length ? -1 : items[own].self * 2 >= (items[calling].children || 0) ? own : calling;
}

/** @template {Shares} T @param {T[]} items */
function limitRows(items) {
  const hottest = hottestOf(items);
  return items.length <= MOST_CODE_ROWS ? items
    : items.filter((item, at) => item.self || item.children || Math.abs(at - hottest) < MOST_CODE_ROWS / 2);
}

/** @param {string} text */
function headingRow(text) {
  return make("tr", "heading", Object.assign(make("td", "", text), {colSpan: 4}));
}

export class SourceTab {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.host = element("source-tab");
    /** @type {Slot<Annotation>} */
    this.slot = app.model.addSlot();
    /** @type {AnnotatedLine[]} */
    this.lines = [];
    /** @type {Instruction[]} */
    this.instructions = [];
    this.lineList = new RowList(element("lines"), "Source", index => this.chooseLine(index),
      () => this.instructionList.host.focus());
    this.instructionList = new RowList(element("instructions"), "Disassembly",
      index => this.chooseInstruction(index), index => this.jump(index));
    /** Whose code is shown. A new answer about the same keeps its place. */
    this.subject = "";
    this.host.addEventListener("keydown", event => {
      if (event.key !== "j" && event.key !== "k") return;
      this.stepByHeat(event.target === this.instructionList.host, event.key === "j" ? 1 : -1);
      event.preventDefault();
    });
  }

  focus() {
    (this.lines.length ? this.lineList : this.instructionList).host.focus({preventScroll: true});
  }

  /** @param {boolean} isOfInstructions @param {number} by */
  stepByHeat(isOfInstructions, by) {
    const list = isOfInstructions ? this.instructionList : this.lineList;
    /** @type {Shares[]} */
    const items = isOfInstructions ? this.instructions : this.lines;
    const order = [...items.keys()].filter(at => items[at].self || items[at].children)
      .sort((a, b) => items[b].self - items[a].self || (items[b].children || 0) - (items[a].children || 0));
    const next = order[Math.max(order.indexOf(list.chosen) + by, 0)];
    if (next === undefined) return;
    list.choose(next, "center");
    if (isOfInstructions) this.chooseInstruction(next);
    else this.chooseLine(next);
  }

  /**
   * Marks a line's instructions, and returns them.
   * @param {number} index
   */
  relate(index) {
    const line = this.lines[index];
    /** @param {{file?: string, line?: number}} place */
    const isHere = place => !!line && place.file === line.file && place.line === line.line;
    return this.instructions.filter((instruction, at) => this.instructionList.rows[at].classList
      .toggle("related", isHere(instruction) || (instruction.inlined || []).some(isHere)));
  }

  /** @param {number} index */
  chooseLine(index) {
    const related = this.relate(index);
    this.instructionList.choose(this.instructions.indexOf(related[hottestOf(related)]), "center");
  }

  /** @param {number} index */
  chooseInstruction(index) {
    const {file, line} = this.instructions[index];
    this.lineList.choose(this.lines.findIndex(own => own.file === file && own.line === line));
    this.relate(this.lineList.chosen);
  }

  /**
   * To where an instruction leads.
   * @param {number} index
   */
  jump(index) {
    const {target, target_sym: name} = this.instructions[index];
    const landing = this.instructions.findIndex(({address}) => address === target);
    if (landing >= 0) {
      this.instructionList.choose(landing);
      this.chooseInstruction(landing);
    } else if (name) {
      this.app.chooseFunction({name: name.replace(/@plt$/, ""), file: ""});
    }
  }

  /** @param {Shares} item @param {AnnotatedFunction} whole @param {string} unit @param {...HTMLElement} cells */
  makeRow(item, whole, unit, ...cells) {
    const all = whole.children || whole.self, total = item.children || item.self;
    const row = make("tr", "", shareCell(item.self, all), shareCell(total, all, "wide"), ...cells);
    if (total) row.title = `Self ${formatAmount(item.self, unit)}, total ${formatAmount(total, unit)}`;
    return row;
  }

  /** @param {RowList} list @param {string} place @param {string} title @param {HTMLElement[]} rows */
  makeTable(list, place, title, rows) {
    return [list.build([make("th", "figure", "Self"), make("th", "figure wide", "Total"), make("th", "figure", place),
      make("th", "", title)], rows)];
  }

  /** @param {Annotation} reply @param {AnnotatedFunction} whole */
  lineRows({unit}, whole) {
    return this.lines.flatMap((line, at) => {
      const last = this.lines[at - 1];
      const row = this.makeRow(line, whole, unit, make("td", "place", String(line.line)),
        make("td", "text", line.text || ""));
      return !last || last.file !== line.file ? [headingRow(line.file), row]
        : last.line + 1 < line.line && line.text !== undefined ? [headingRow("⋯"), row] : [row];
    });
  }

  /** @param {Annotation} reply @param {AnnotatedFunction} whole */
  instructionRows({unit}, whole) {
    const addresses = new Set(this.instructions.map(({address}) => address));
    return this.instructions.map((instruction, at) => {
      const {address, target, target_sym: name, file, line, inlined = []} = instruction,
        last = this.instructions[at - 1];
      const text = make("td", "text", instruction.text || "");
      const way = target !== undefined && addresses.has(target) ? target > address ? "↓" : "↑" : name && `→ ${name}`;
      if (way) text.append(Object.assign(button("jump", () => this.jump(at), way), {tabIndex: -1}));
      if (file && (!last || last.line !== line || last.file !== file))
        text.append(make("small", "", [...inlined.map(call => call.sym), `${fileName(file)}:${line}`].join(" › ")));
      const row = this.makeRow(instruction, whole, unit, make("td", "place", address.toString(16)), text);
      row.classList.toggle("target", !!instruction.is_target);
      return row;
    });
  }

  /** @param {Annotation} reply */
  makeNotes(reply) {
    const omitted = (reply.lines || []).length + (reply.instructions || []).length - this.lines.length -
      this.instructions.length;
    const notes = [reply.message,
      ...(reply.files || []).map(own => own.message && `${own.path || own.file}: ${own.message}`),
      ...reply.quality.warnings,
      omitted && `${formatCount(omitted)} rows without samples are left out; perfctl annotate prints all.`];
    return [...notes.flatMap(note => note ? [make("p", "note", note.replace(/^[a-z]+ /, word =>
      word[0].toUpperCase() + word.slice(1)))] : []),
    ...(reply.candidates || []).map(({sym, dso, build, start, self}) => button("",
      () => this.app.set({sym, dso, build, start}), make("b", "", sym),
      ` in ${dso} at ${start.toString(16)}, ${formatAmount(self, reply.unit)}`))];
  }

  /** @param {Annotation} reply */
  show(reply) {
    const {lineList, instructionList} = this, whole = reply.function;
    const subject = whole ? [whole.sym, whole.dso, whole.start].join() : "", kept = this.lines[lineList.chosen];
    fill(element("source-notes"), [reply], () => {
      this.lines = limitRows(reply.lines || []);
      this.instructions = limitRows(reply.instructions || []);
      return this.makeNotes(reply);
    });
    lineList.host.hidden = !this.lines.length;
    instructionList.host.hidden = !this.instructions.length;
    fill(lineList.host, [reply], () =>
      this.makeTable(lineList, "Line", "Source", whole ? this.lineRows(reply, whole) : []));
    if (!fill(instructionList.host, [reply], () => this.makeTable(instructionList, "Address", "Instruction",
      whole ? this.instructionRows(reply, whole) : []))) return;

    const [line, instruction] = [hottestOf(this.lines), hottestOf(this.instructions)];
    if (line >= 0) lineList.rows[line].classList.add("hottest");
    if (instruction >= 0) instructionList.rows[instruction].classList.add("hottest");
    const same = subject === this.subject && kept
      ? this.lines.findIndex(own => own.file === kept.file && own.line === kept.line) : -1;
    lineList.choose(same < 0 ? line : same, same < 0 ? "center" : null);
    if (line >= 0) this.chooseLine(lineList.chosen);
    else instructionList.choose(instruction, "center");
    this.subject = subject;
  }

  /**
   * It is of all the function's calls in the span, whatever is zoomed in on.
   * @returns {import("./details.js").TabResult}
   */
  draw() {
    const {app, slot} = this, {state, model} = app;
    slot.ask("Annotate", {
      ...model.question(state.span || model.range), ...model.measure, function: state.sym, children: true,
      dso: state.dso || undefined, ...state.build || state.start ? {build: state.build, start: state.start} : {},
    }, app.isDragging);
    const notice = noticeOfSlot(app, slot, `Reading the code of ${state.sym}…`);
    if (slot.value) this.show(slot.value);
    return {notice, slot};
  }
}
