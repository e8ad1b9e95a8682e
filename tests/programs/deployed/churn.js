// Makes functions without end, and has the collector move them and their code. Each `caller_N` calls only `callee_N`.
// Usage: node --expose-gc churn.js MILLISECONDS
const make = (n) => new Function(`
  function callee_${n}(x) { for (let i = 0; i < 3000; i++) x = (x * 31 + i) & 0xffff; return x; }
  return function caller_${n}(x) { return callee_${n}(x) + 1; }`)();
const kept = [];
require("fs").writeFileSync("ready", "");
for (let n = 0, x = 1; process.cpuUsage().user < 1000 * process.argv[2]; ) {
  for (let made = 0; made < 200; made++) x = (kept[n % 7 ? 0 : n % 300] = make(n++))(x);
  gc();
  for (const caller of kept) if (caller) for (let call = 0; call < 3; call++) x = caller(x);
}
