// Holds a saturated loop now and then. For each stall, it prints the function and the milliseconds that it has measured.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');

function compute(milliseconds) {
  const end = performance.now() + milliseconds;
  let total = 0;
  while (performance.now() < end) {
    for (let i = 0; i < 20000; i++) total += Math.sqrt(i);
  }
  return total;
}

function block(milliseconds) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

let isSaturated = true;
let sum = 0;
function saturate() {
  for (let i = 0; i < 20000; i++) sum += Math.sqrt(i);
  if (isSaturated) setImmediate(saturate);
}

// Code that is not compiled yet, or a machine that pauses, may stall the loop too.
let lastTurn = performance.now();
const lines = [];
function measureTurn() {
  if (performance.now() - lastTurn > 30) lines.push(`saturate ${performance.now() - lastTurn}`);
  lastTurn = performance.now();
  if (isSaturated) setImmediate(measureTurn);
}

async function main() {
  // A loop that only waits is not stalled.
  await sleep(400);
  lastTurn = performance.now();
  measureTurn();
  for (let i = 0; i < 10; i++) saturate();
  for (const [planted, milliseconds] of [[compute, 60], [block, 60], [compute, 400], [block, 150], [block, 100]]) {
    await sleep(200);
    const start = performance.now();
    planted(milliseconds);
    lines.push(`${planted.name} ${performance.now() - start}`);
    lastTurn = performance.now();
  }
  await sleep(300);
  isSaturated = false;
  console.log(lines.join('\n'));
}

main();
