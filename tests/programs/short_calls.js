// Spends argv[2] CPU seconds in link_0 > link_1 > link_2 > link_3, which do little but call, so that many samples
// fall in prologues and epilogues. One call passes more arguments than its callee takes, and one passes fewer.
const link_3 = (a) => (a + 1) & 0xffff;
const link_2 = (a, b = 0) => link_3(a + b, a, b) ^ 1;
const link_1 = (a) => link_2(a) ^ link_2(a, 2);
const link_0 = (a) => link_1(a) ^ 3;

function drive() {
  let state = 0;
  for (let call = 0; call < 20000; call++) state = link_0(state);
}

const deadline = process.cpuUsage().user + 1e6 * Number(process.argv[2]);
while (process.cpuUsage().user < deadline) drive();
