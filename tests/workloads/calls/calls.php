<?php
function leaf(int $n): int {
    for ($state = 7, $i = 0; $i < $n; $i++) $state = ($state * 5 + $i) % 65521;
    return $state;
}
function middle(int $n): int { return leaf($n) + leaf($n + 1); }
function outer(int $rounds): int {
    for ($sum = 0, $round = 0; $round < $rounds; $round++) $sum ^= middle(50 + $round % 2);
    return $sum;
}
for ($sum = 0, $left = (int) $argv[1]; $left > 0; $left--) $sum += outer(1000);
echo $sum, "\n";
