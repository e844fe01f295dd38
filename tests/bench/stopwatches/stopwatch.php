<?php
// As tests/workloads/stopwatch.c.
function lost_ppm(): int
{
    $start = $last = hrtime(true);
    $lost = 0;
    while ($last - $start < 101_000_000) {
        $now = hrtime(true);
        if ($now - $last > 2000) {
            $lost += $now - $last;
        }
        $last = $now;
    }
    return intdiv($lost * 1_000_000, $last - $start);
}

function descend(int $depth): int
{
    return $depth ? descend($depth - 1) : lost_ppm();
}

echo "ready\n";
while ($rounds = (int)fgets(STDIN)) {
    $losses = array_map(fn () => descend(30), range(1, $rounds));
    sort($losses);
    echo $losses[$rounds >> 1], "\n";
}
