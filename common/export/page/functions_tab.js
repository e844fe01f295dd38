/* The table of functions, or in a comparison of their changes. */
import {changeOf} from "./changes.js";
import {button, element, fill, make, swatch} from "./dom.js";
import {formatCompared, formatVerdict} from "./figures.js";
import {KIND} from "./profile.js";
import {RowList, shareCell} from "./row_list.js";
import {memo} from "./slot.js";
import {fileName, formatAmount, formatCount} from "./units.js";

const ROWS_AT_ONCE = 200;

/** Every function that has an amount within a subtree. */
export const functionRows = memo((/** @type {Choice} */ choice, /** @type {number} */ top) => {
  const sums = choice.byFrame(top), {frames} = choice.profile;
  return [...frames.keys()].filter(frame => frames[frame].kind !== KIND.thread && sums.some(({total}) => total[frame]))
    .map(frame => {
      const amounts = sums.map(({total}) => total[frame]), selves = sums.map(({self}) => self[frame]);
      const [change, ownChange] = choice.compares ? [changeOf(choice, amounts), changeOf(choice, selves)] : [];
      return {frame, amounts, selves, change, ownChange, ownGrowth: ownChange ? ownChange.after - ownChange.before : 0};
    });
});

/**
 * @typedef {ReturnType<typeof functionRows>[0]} FunctionRow
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} className
 * @property {(row: FunctionRow) => number | string} value  Numbers sort downwards first.
 * @property {(row: FunctionRow) => HTMLElement} cell
 */

/** @param {Choice} choice @param {Palette} palette @param {number} whole @returns {Column[]} */
function tableColumns(choice, palette, whole) {
  const {profile} = choice, {frames, head: {unit}} = profile;
  /** @type {(key: string, title: string, pick: (row: FunctionRow) => number[]) => Column[]} */
  const figures = (key, title, pick) => {
    if (!choice.compares) {
      const value = (/** @type {FunctionRow} */ row) => pick(row)[0];
      return [{key, title, className: "figure", value, cell: row => shareCell(value(row), whole)},
        {key, title: "", className: "figure wide", value,
          cell: row => make("td", "figure wide", value(row) ? formatAmount(value(row), unit) : "")}];
    }
    const change = (/** @type {FunctionRow} */ row) => changeOf(choice, pick(row));
    return [...(/** @type {const} */ (["before", "after"])).map(side => /** @type {Column} */ ({
      key: `${key}-${side}`, title: `${title} ${side}`, className: "figure wide", value: row => change(row)[side],
      cell: row => make("td", "figure wide", formatCompared(choice, change(row)[side])),
    })), {
      key, title: `${title} change`, className: "figure",
      // What grew, then what shrank, and then the rest.
      value: row => {
        const {before, after, isReal} = change(row);
        return !isReal ? -1 / (1 + Math.abs(after - before)) : after > before ? 1 + after - before
          : 1 - 1 / (1 + before - after);
      },
      cell: row => {
        const own = change(row), way = own.after > own.before ? "grew" : "shrank";
        return make("td", `figure ${own.isReal ? way : "place"}`,
          own.isReal ? formatVerdict(own) : own.before || own.after ? "within noise" : "");
      },
    }];
  };
  /** @type {(cell: HTMLElement, title: string) => HTMLElement} */
  const titled = (cell, title) => Object.assign(cell, {title});
  return [...figures("self", "Self", row => row.selves), ...figures("total", "Total", row => row.amounts), {
    key: "name", title: "Function", className: "", value: row => frames[row.frame].name,
    cell: ({frame}) => titled(make("td", "name", swatch(palette.ofKind(profile, frames[frame].kind)),
      frames[frame].name), frames[frame].name),
  }, {
    key: "file", title: "File", className: "file", value: row => fileName(frames[row.frame].file),
    cell: ({frame}) => titled(make("td", "file", fileName(frames[frame].file)), frames[frame].file),
  }];
}

export class FunctionsTab {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.host = element("functions-tab");
    /** @type {FunctionRow[]} */
    this.sorted = [];
    this.limit = ROWS_AT_ONCE;
    /** @param {number} index */
    const frameAt = index => app.model.choice && app.model.choice.profile.frames[this.sorted[index].frame];
    this.list = new RowList(this.host, "Functions", index => app.chooseFunction(frameAt(index), {}, true),
      index => app.chooseFunction(frameAt(index), {tab: "calls"}));
    this.pointed = -1;
    this.host.addEventListener("pointermove", ({target}) => {
      const index = this.list.rows.findIndex(row => row.contains(/** @type {Node} */ (target)));
      const frame = index >= 0 && frameAt(index);
      if (index !== this.pointed) app.point(frame ? {direction: "through", frames: [frame]} : null);
      this.pointed = index;
    });
    this.host.addEventListener("pointerleave", () => {
      this.pointed = -1;
      app.point(null);
    });
  }

  focus() {
    this.host.focus({preventScroll: true});
  }

  /** @param {import("./details.js").Shown} shown @returns {import("./details.js").TabResult} */
  draw({choice, top, search, isChosen}) {
    const {app, list} = this, {state, palette} = app;
    const isNew = fill(this.host, [choice, top, search, state.sort, palette, this.limit], () => {
      const columns = tableColumns(choice, palette, choice.amountBelow(0, top));
      const by = columns.find(({key}) => key === state.sort.replace(/^-/, "")) ||
        columns.find(({key}) => key === "self") || columns[0];
      const isReversed = state.sort.startsWith("-"), isUpwards = ["name", "file"].includes(by.key) !== isReversed;
      this.sorted = functionRows(choice, top).filter(row => !search || search.isMatch[row.frame])
        .map(row => ({row, value: by.value(row)}))
        .sort((a, b) => a.value === b.value ? b.row.amounts[0] - a.row.amounts[0]
          : (a.value < b.value) === isUpwards ? -1 : 1)
        .map(({row}) => row);
      const heads = columns.map(column => {
        const sort = () => app.set({sort: column.key === by.key && !isReversed ? `-${column.key}` : column.key});
        const head = make("th", column.className, ...column.title ? [button("", sort, column.title)] : []);
        if (column === by) head.setAttribute("aria-sort", isUpwards ? "ascending" : "descending");
        return head;
      });
      const rows = this.sorted.slice(0, this.limit).map(row => make("tr", "", ...columns.map(({cell}) => cell(row))));
      const showMore = () => {
        this.limit += 5 * ROWS_AT_ONCE;
        app.redraw();
      };
      const more = this.sorted.length - rows.length;
      return [list.build(heads, rows),
        ...more ? [button("", showMore, `Show more of the other ${formatCount(more)}`)] : []];
    });
    const current = this.sorted[list.chosen];
    if (isNew || !current || !isChosen[current.frame])
      list.choose(this.sorted.findIndex(row => isChosen[row.frame]), isNew ? null : "nearest");
    return {notice: this.sorted.length ? null : {kind: "empty", text: "No function matches the search."}};
  }
}
