// Two callers of one function, the second with three times the work; then garbage.
function hash(n) {
  let x = 1;
  for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003;
  return x;
}
function light() { return hash(10000) + 1; }
function heavy() { return hash(30000) + 1; }
function litter(kept) {
  for (let i = 0; i < 4e6; i++) kept[i % 200000] = { i };
}
for (let i = 0; i < 3000; i++) light(), heavy();
litter([]);
