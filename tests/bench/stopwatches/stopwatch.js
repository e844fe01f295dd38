// As tests/workloads/stopwatch.c.
function lostPpm(longestMs) {
  let start = performance.now();
  let last = start;
  let lost = 0;
  while (last - start < 101) {
    const now = performance.now();
    if (now - last > longestMs) start += now - last;
    else if (now - last > 0.002) lost += now - last;
    last = now;
  }
  return Math.round((lost * 1e6) / (last - start));
}

const descend = (depth, longestMs) => (depth ? descend(depth - 1, longestMs) : lostPpm(longestMs));

console.log("ready");
require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [rounds, longestUsec = Infinity] = line.split(" ").map(Number);
    const losses = Array.from({ length: rounds }, () => descend(30, longestUsec / 1000));
    console.log(String(losses.sort((a, b) => a - b)[losses.length >> 1]));
  });
