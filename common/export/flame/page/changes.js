/* How a box differs between the two sides of a comparison. */

/**
 * Before and after, on the comparison's basis.
 * @param {About} about @param {TopDownView} view @param {Box} box
 */
function scaledAmounts(about, view, box) {
  return about.sides.map((side, index) => view.amount(box, index) * (side.scale || 0));
}

/**
 * Whether it is by more than noise. The page makes boxes of its own when it is inverted, so it must
 * weigh the evidence itself, as common/query/noise.c does.
 * @param {About} about @param {number[]} amounts
 */
function hasChanged({sides, comparison}, [before, after]) {
  if (!comparison || Math.abs(after - before) < comparison.min_change * before) return false;
  const [worthBefore, worthAfter] = sides.map(side => side.worth || 1);
  const all = before / worthBefore + after / worthAfter;
  const expected = all * worthBefore / (worthBefore + worthAfter);
  const excess = after / worthAfter - expected;
  const seen = expected + Math.sign(excess) * Math.max(Math.abs(excess) - 0.5, 0);
  /** @type {(count: number, mean: number) => number} */
  const term = (count, mean) => count > 0 ? count * Math.log(count / mean) : 0;
  return 2 * (term(seen, expected) + term(all - seen, all - expected)) > comparison.noise_limit;
}
