<?php
// Each request names a function of this file, which spends a tenth of a second or more in one kind of frame.
// With an argument it runs that one and exits.
namespace Shop;

function cpu_ms(): float
{
    $usage = getrusage();
    $seconds = $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'];
    return $seconds * 1000 + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1000;
}

function spin(int $milliseconds = 100): void
{
    for ($end = cpu_ms() + $milliseconds; cpu_ms() < $end;) {
        for ($i = 0; $i < 50000; $i++);
    }
}

class Basket
{
    public function each(): void
    {
        (function () { spin(); })();
    }

    public function __call(string $name, array $arguments): void
    {
        spin();
    }

    public function __destruct()
    {
        if (isset($GLOBALS['slow_destructor'])) {
            spin();
        }
    }
}

function closure(): void
{
    (new Basket())->each();
}

function magic(): void
{
    (new Basket())->missing();
}

function destructor(): void
{
    $GLOBALS['slow_destructor'] = true;
    new Basket();
    unset($GLOBALS['slow_destructor']);
}

function anonymous(): void
{
    (new class { public function run(): void { spin(); } })->run();
}

function inner(): \Generator
{
    yield 1;
    spin();
}

function middle(): \Generator
{
    yield from inner();
}

function outer(): \Generator
{
    yield from middle();
}

function generator(): void
{
    iterator_to_array(outer());
}

function task(): void
{
    \Fiber::suspend();
    spin();
}

function fiber(): void
{
    $fiber = new \Fiber(task(...));
    $fiber->start();
    $fiber->resume();
}

function included(): void
{
    $path = tempnam(sys_get_temp_dir(), 'included');
    file_put_contents($path, '<?php \Shop\spin();');
    require $path;
    unlink($path);
}

function on_element(): void
{
    spin();
}

function on_error(): bool
{
    spin();
    return true;
}

function handler(): void
{
    set_error_handler(on_error(...));
    $sum = $undefined + 1;
    restore_error_handler();
}

function callback(): void
{
    $parser = xml_parser_create();
    xml_set_element_handler($parser, on_element(...), fn () => null);
    xml_parse($parser, '<a/>', true);
}

function internal(): void
{
    hash_pbkdf2('sha256', 'password', 'salt', 200000);
}

function größe_計算(): void
{
    spin();
}

function names(): void
{
    $path = sys_get_temp_dir() . '/' . getmypid() . "\e[2J\n;<b>\xff.php";
    file_put_contents($path, "<?php function a\xff\xfeb() { \\Shop\\größe_計算(); } a\xff\xfeb();");
    require $path;
    unlink($path);
}

function descend(int $depth): void
{
    $depth ? descend($depth - 1) : spin();
}

function deep(): void
{
    descend(5000);
}

function lines(): void
{
    for ($round = 0; $round < 100; $round++) {
        spin(0);
        for ($i = 0; $i < 300000; $i++); // three quarters
        for ($i = 0; $i < 100000; $i++); // one quarter
    }
}

// Frames come and go as fast as they can, and the generators have another caller at each turn.
function leaf(): int
{
    return 1;
}

function numbers(): \Generator
{
    while (true) {
        yield leaf();
    }
}

function relay(): \Generator
{
    yield from numbers();
}

function pull(\Generator $generator): void
{
    $generator->next();
}

function pull_deeper(\Generator $generator, int $padding = 0): void
{
    pull($generator);
}

function pair(int $first, int $second): void
{
}

function pause(): void
{
    while (true) {
        \Fiber::suspend(leaf());
    }
}

function flicker(): void
{
    [$numbers, $relay, $fiber] = [numbers(), relay(), new \Fiber(pause(...))];
    $fiber->start();
    for ($round = 0; $round < 1000000; $round++) {
        pull($numbers);
        pair(leaf(), leaf());
        pull_deeper($relay);
        pull_deeper($numbers);
        pair(leaf(), leaf());
        pull($relay);
        array_map(leaf(...), [1]);
        $fiber->resume();
    }
}

function warm_up(): void
{
    for ($i = 0; $i < 1000000; $i++);
}

function brief(): void
{
    spin(300);
}

function nap(): void
{
    for ($i = 0; $i < 20; $i++) {
        usleep(10000);
    }
}

function next_request(): string|false
{
    return fgets(STDIN);
}

if ($argc > 1) {
    ("Shop\\$argv[1]")();
    exit;
}
echo "ready\n";
while ($request = next_request()) {
    ('Shop\\' . trim($request))();
    echo "done\n";
}
