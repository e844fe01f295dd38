/* The figures of a frame or a function in words, for a tooltip and for the status bar. */
import {changeOf, comparisonOf} from "./changes.js";
import {formatAmount, formatChange, formatCounted, formatShare} from "./units.js";

/** @typedef {{frame: number, amounts: number[], selves?: number[]}} Figures  Amounts are for each side. */

/**
 * On the basis of a comparison.
 * @param {Choice} choice @param {number} amount
 */
export function formatCompared(choice, amount) {
  const isRate = comparisonOf(choice).basis === "rate";
  return !amount ? "0" : formatAmount(amount, choice.profile.head.unit) + (isRate ? "/s" : "");
}

/**
 * Never by colour alone.
 * @param {ReturnType<typeof changeOf>} change
 */
export function formatVerdict({before, after, isReal}) {
  return isReal ? `${after > before ? "▲" : "▼"} ${formatChange(before, after)}`
    : `${formatChange(before, after)}, within noise`;
}

/** @param {Choice} choice @param {Figures} figures @returns {string[][]} */
export function figureRows(choice, {amounts, selves}) {
  if (choice.compares) {
    const change = changeOf(choice, amounts);
    return [["Before", formatCompared(choice, change.before)], ["After", formatCompared(choice, change.after)],
      ["Change", formatVerdict(change)]];
  }
  const {head, isUniform} = choice.profile, whole = choice.amountBelow(0, 0);
  /** @type {(label: string, amount: number) => string[]} */
  const row = (label, amount) => [label, formatAmount(amount, head.unit), formatShare(amount, whole),
    ...isUniform && head.period ? [formatCounted(Math.round(amount / head.period), "sample")] : []];
  return [row("Total", amounts[0]), ...selves ? [row("Self", selves[0])] : []];
}

/** @param {Choice} choice @param {Figures} figures @returns {Description} */
export function describeFigures(choice, figures) {
  const {name, file, kind} = choice.profile.frames[figures.frame];
  const origin = [choice.profile.head.kinds[kind].label, file].filter(Boolean).join(" · ");
  return {title: name, notes: figures.frame ? [origin] : [], rows: figureRows(choice, figures)};
}
