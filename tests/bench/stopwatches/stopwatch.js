// As tests/workloads/stopwatch.c.
function lostPpm() {
  const start = performance.now();
  let last = start;
  let lost = 0;
  while (last - start < 101) {
    const now = performance.now();
    if (now - last > 0.002) lost += now - last;
    last = now;
  }
  return Math.round((lost * 1e6) / (last - start));
}

const descend = (depth) => (depth ? descend(depth - 1) : lostPpm());

console.log("ready");
require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const losses = Array.from({ length: Number(line) }, () => descend(30));
    console.log(String(losses.sort((a, b) => a - b)[losses.length >> 1]));
  });
