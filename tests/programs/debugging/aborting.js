// The call that aborts has never run before, so V8 leaves its optimised code for a builtin just then.
function inner(round) {
  if (round === 3e6) process.abort();
}
function loop() {
  for (let round = 0; ; round++) inner(round);
}
function outer() {
  [1].map(loop);
}
outer();
