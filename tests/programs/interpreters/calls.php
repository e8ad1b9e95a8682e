<?php
// Recursion, exceptions, generators, fibers and callbacks. Each line that makes a call has the callee's name.
function tiny_left($n) {
    return $n + 1;
}
function tiny_right($n, $padding) {
    return $n + $padding;
}
function left($n) {
    return tiny_left($n) + 1;
}
function right($n) {
    $padding = $n & 1;
    return tiny_right($n, $padding) + 1;
}
function descend($depth) {
    if ($depth == 0) return 0;
    $a = left($depth);
    $b = right($depth);
    return $a + $b + descend($depth - 1);
}

function thrower($depth) {
    if ($depth == 0) throw new DomainException();
    return 1 + thrower($depth - 1);
}
function catcher() {
    try { return thrower(8); } catch (DomainException) { return 0; }
}

function yielder($n) {
    while ($n--) yield left($n);
}
function produce() {
    yield from yielder(100);
}
function suspender() {
    for ($i = 0; $i < 30; $i++) Fiber::suspend(right($i));
}
function consume() {
    foreach (produce() as $value); // produce
    if (PHP_VERSION_ID < 80100) return;
    for ($fiber = new Fiber('suspender'), $fiber->start(); !$fiber->isTerminated(); $fiber->resume());
}

class Order {
    static function key($n) {
        return $n * 7919 % 1009;
    }
    static function compare($a, $b) {
        return Order::key($a) <=> Order::key($b);
    }
}
function sorter() {
    $list = range(1, 40);
    usort($list, 'Order::compare');
}

function hot() {
    $a = $b = 1;
    for ($i = 0; $i < 1500; $i++) {
        $a += $i;
        $b = (($b * 3 + $i) ^ ($b * 5 + $i) ^ ($b * 7 + $i) ^ ($b * 9 + $i)) & 65535; // hottest
        $a &= 255;
    }
    return $a + $b;
}

function driver($rounds) {
    for ($sum = 0; $rounds > 0; $rounds--) {
        $sum += descend(150);
        for ($i = 0; $i < 5; $i++) catcher();
        consume();
        sorter();
        $sum += hot();
    }
    return $sum;
}

echo driver((int) $argv[1]), "\n";
