function leaf(n) {
  let state = 7;
  for (let i = 0; i < n; i++) state = (state * 5 + i) % 65521;
  return state;
}
function middle(n) { return leaf(n) + leaf(n + 1); }
function outer(rounds) {
  let sum = 0;
  for (let round = 0; round < rounds; round++) sum ^= middle(50 + round % 2);
  return sum;
}
let sum = 0;
for (let left = Number(process.argv[2]); left > 0; left--) sum += outer(1000);
console.log(sum);
