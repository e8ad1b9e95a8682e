function inner() {
  process.abort();
}
function outer() {
  inner();
}
outer();
