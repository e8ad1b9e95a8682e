int leaf(int n) {
  var state = 7;
  for (var i = 0; i < n; i++) state = (state * 5 + i) % 65521;
  return state;
}

int middle(int n) => leaf(n) + leaf(n + 1);

int outer(int rounds) {
  var sum = 0;
  for (var round = 0; round < rounds; round++) sum ^= middle(50 + round % 2);
  return sum;
}

void main(List<String> arguments) {
  var sum = 0;
  for (var left = int.parse(arguments[0]); left > 0; left--) sum += outer(1000);
  print(sum);
}
