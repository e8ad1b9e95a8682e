// Runs for argv[2] milliseconds of CPU time: (anonymous) > serve > round > mix, where V8 inlines the last.
function mix(x) {
  return Math.imul(x ^ (x >>> 7), 2654435761) % 1000003;
}
function round(state) {
  for (let step = 0; step < 200000; step++) state = mix(state + step);
  return state;
}
// It stays in the interpreter, since its loop turns too seldom for V8 to compile it.
function serve(end) {
  for (let state = 1; process.cpuUsage().user < end; ) state = [state].map(many)[0];
}
function many(state) {
  for (let call = 0; call < 50; call++) state = round(state);
  return state;
}
require("fs").writeFileSync("ready", "");
serve(1000 * process.argv[2]);
