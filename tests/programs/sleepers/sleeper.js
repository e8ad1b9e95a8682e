// Sleeps for three quarters of the time, and prints the share that it measured.
const never = new Int32Array(new SharedArrayBuffer(4));

function wl_work() {
  for (const end = performance.now() + 10; performance.now() < end; );
}

function wl_sleep() {
  Atomics.wait(never, 0, 0, 30);
}

// The first round loads what it uses, and is not measured.
wl_work();
wl_sleep();
const start = performance.now();
let asleep = 0;
for (let round = 0; round < 40; round++) {
  wl_work();
  asleep -= performance.now();
  wl_sleep();
  asleep += performance.now();
}
console.log(asleep / (performance.now() - start));
