/* How an amount differs between the two sides of a comparison. The page makes boxes and rows of its
 * own, so it must weigh the evidence itself, as common/analysis/noise.c does. */

const FALSE_ALARM_CHANCE = 0.005, MIN_CHANGE = 0.05;
/** With fewer samples than this, nothing can stand out. */
const FEWEST_SAMPLES = 8;

/**
 * For two spans of one profile. A chain of frames without a fork is one test.
 * @param {Choice} choice
 */
function compareSpans(choice) {
  const {tree: {parentOf, endOf}, sides: [before, after]} = choice;
  /** @param {number} node */
  const samples = node => choice.amountBelow(0, node) * before.scale / before.worth +
    choice.amountBelow(1, node) * after.scale / after.worth;
  let tests = 1;
  for (let node = 1; node < endOf.length;) {
    const own = samples(node);
    if (own >= FEWEST_SAMPLES && own < samples(parentOf[node])) tests++;
    node = own < FEWEST_SAMPLES ? endOf[node] : node + 1;
  }
  // The tail of a squared normal variable beyond L is close to exp(-L / 2) * sqrt(2 / (pi * L)).
  const rough = -2 * Math.log(FALSE_ALARM_CHANCE / tests) + Math.log(2 / Math.PI);
  const limit = rough - Math.log(rough - Math.log(rough));
  return /** @type {Comparison} */ ({basis: "rate", noise_limit: limit, min_change: MIN_CHANGE});
}

/** @param {Choice} choice */
export function comparisonOf(choice) {
  return choice.comparison || (choice.comparison = compareSpans(choice));
}

/**
 * Before and after on the comparison's basis, and whether they differ by more than noise.
 * @param {Choice} choice @param {number[]} amounts
 */
export function changeOf(choice, amounts) {
  const [before, after] = choice.sides.map((side, index) => amounts[index] * side.scale);
  const [worthBefore, worthAfter] = choice.sides.map(side => side.worth);
  const {noise_limit: limit, min_change: least} = comparisonOf(choice);
  const all = before / worthBefore + after / worthAfter;
  const expected = all * worthBefore / (worthBefore + worthAfter);
  const excess = after / worthAfter - expected;
  const seen = expected + Math.sign(excess) * Math.max(Math.abs(excess) - 0.5, 0);
  /** @type {(count: number, mean: number) => number} */
  const term = (count, mean) => count > 0 ? count * Math.log(count / mean) : 0;
  const evidence = 2 * (term(seen, expected) + term(all - seen, all - expected));
  return {before, after, isReal: Math.abs(after - before) >= least * before && evidence > limit};
}
