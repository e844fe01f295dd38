<?php
// A web page for php-fpm, made with Twig. If PROFILE is set, it answers with the stacks that Excimer
// saw and the CPU time of its two parts, as JSON.
require 'Twig/autoload.php';

const TEMPLATES = [
    'base' => '<h1>{% block title %}{% endblock %}</h1>{% block body %}{% endblock %}',
    'page' => '{% extends "base" %}{% block title %}{{ title|title }}{% endblock %}{% block body %}'
        . '{% for item in items %}{% include "row" %}{% endfor %}{% endblock %}',
    'row' => '<tr class="{{ cycle(["odd", "even"], loop.index) }}"><td>{{ item.name|upper }}</td>'
        . '<td>{{ item.price|number_format(2) }}</td>{% for tag in item.tags|sort %}'
        . '<td>{{ tag }}</td>{% endfor %}</tr>',
];

function cpu_ns(): int
{
    $usage = getrusage();
    $seconds = $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'];
    return ($seconds * 1_000_000 + $usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) * 1000;
}

function check_templates(Twig\Environment $twig): void
{
    for ($i = 0; $i < 20; $i++) {
        $twig->compileSource(new Twig\Source(TEMPLATES['row'], 'row'));
    }
}

function show_page(?array &$spent = null): string
{
    $items = [];
    for ($i = 0; $i < 1500; $i++) {
        $items[] = (object)['name' => "<item $i>", 'price' => $i / 7, 'tags' => ['b', 'a', "t$i"]];
    }
    $twig = new Twig\Environment(new Twig\Loader\ArrayLoader(TEMPLATES));
    $start = cpu_ns();
    check_templates($twig);
    $spent['check_templates'] = cpu_ns() - $start;
    $page = $twig->render('page', ['title' => 'the shop', 'items' => $items]);
    $spent['Twig\Environment::render'] = cpu_ns() - $start - $spent['check_templates'];
    return $page;
}

if (!isset($_SERVER['PROFILE'])) {
    exit(show_page());
}
$profiler = new ExcimerProfiler();
$profiler->setEventType(EXCIMER_CPU);
$profiler->setPeriod(0.004);
$profiler->start();
show_page($spent);
$profiler->stop();
$stacks = [];
foreach ($profiler->getLog() as $entry) {
    $name = fn ($frame) => (isset($frame['class']) ? "$frame[class]::" : '') . ($frame['function'] ?? '');
    $stacks[] = [array_map($name, $entry->getTrace()), $entry->getEventCount()];
}
echo json_encode([$stacks, $spent]);
