<?php
// The server that tests/e2e/languages.py describes.

function cpu_ns(): int
{
    $usage = getrusage();
    $seconds = $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'];
    return ($seconds * 1_000_000 + $usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) * 1000;
}

class Cart
{
    public function total(int $turns): int
    {
        for ($sum = $i = 0; $i < $turns; $i++) { $sum = ($sum * 31 + $i) % 1000003; } // total
        return $sum;
    }
}

function parse(int $turns): int
{
    for ($sum = $i = 0; $i < $turns; $i++) { $sum = ($sum * 37 + $i) % 1000003; }
    return $sum;
}

function render(int $turns): Generator
{
    for ($sum = $i = 0; $i < $turns; $i++) { $sum = ($sum * 41 + $i) % 1000003; }
    yield $sum;
}

function checkout(int $turns): int
{
    return (new Cart())->total($turns); // checkout
}

function receive(int $turns): array
{
    return array_map('parse', [$turns]);
}

function page(int $turns): Generator
{
    yield from render($turns);
}

function respond(int $turns): void
{
    foreach (page($turns) as $_) {
    }
}

// Each is freed before the next takes its memory. The line tells which it was.
function make_code(int $round): void
{
    $line = 1 + $round % 7;
    eval(str_repeat("\n", $line - 1) . "namespace made$line; (function () { "
        . 'for ($i = 0; $i < 40000; $i++); })();');
}

function serve(int $rounds, bool $churns): array
{
    $spent = ['Cart::total' => 0, 'parse' => 0, 'render' => 0];
    for ($round = 0; $round < $rounds; $round++) {
        $start = cpu_ns();
        checkout(150000);
        $checked_out = cpu_ns();
        receive(100000);
        $received = cpu_ns();
        respond(50000);
        $spent['render'] += cpu_ns() - $received;
        $spent['parse'] += $received - $checked_out;
        $spent['Cart::total'] += $checked_out - $start;
        if ($churns) {
            make_code($round);
        }
        usleep(random_int(500, 1500));
    }
    return $spent;
}

echo "ready\n";
while ($request = fgets(STDIN)) {
    [$command, $rounds] = explode(' ', $request);
    echo json_encode(serve((int)$rounds, $command == 'churn')), "\n";
}
