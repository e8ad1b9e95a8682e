// Makes argv[2] rounds of tiny calls, which V8 inlines: round > link_0 > link_1 > link_2 > link_3. With argv[3], in a worker.
const { Worker, isMainThread } = require("worker_threads");
const table = new Int32Array(1024);

function link_3(a) {
  return (table[a & 1023] += Math.imul(a, 31)) & 0xffffff;
}

function link_2(a) {
  return link_3(a + 7) % 8191;
}

function link_1(a) {
  return link_2(a) * link_2(a ^ 5);
}

function link_0(a) {
  return link_1(a) % 65521;
}

function round(state) {
  for (let call = 0; call < 20000; call++) state = link_0(state + call);
  return state;
}

if (isMainThread && process.argv[3]) {
  new Worker(__filename, { argv: [process.argv[2]] });
} else {
  let state = 0;
  for (let rounds = Number(process.argv[2]); rounds > 0; rounds--) state = round(state);
  console.log(state);
}
