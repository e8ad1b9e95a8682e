// Spends half of its CPU time in system calls. The argument is the time in milliseconds.
// It seldom reads its CPU clock, for the reason that loads.c gives.
const fs = require("fs");
const random = fs.openSync("/dev/urandom", "r");
const bytes = Buffer.alloc(1 << 16);

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function in_user(milliseconds) {
  let sum = 0;
  for (const end = cpuTime() + milliseconds; cpuTime() < end; ) {
    for (const until = Date.now() + end - cpuTime(); Date.now() < until; ) {
      for (let number = 0; number < 200000; number++) sum = (sum + number * number) % 1009;
    }
  }
  return sum;
}

function in_calls(milliseconds) {
  for (const end = cpuTime() + milliseconds; cpuTime() < end; ) {
    for (const until = Date.now() + end - cpuTime(); Date.now() < until; ) fs.readSync(random, bytes);
  }
}

for (let done = 0; done < process.argv[2]; done += 250) {
  in_user(125);
  in_calls(125);
}
