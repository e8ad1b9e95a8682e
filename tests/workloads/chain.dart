// Makes args[0] calls of wl_outer > wl_middle > wl_inner > wl_leaf.
// ignore_for_file: non_constant_identifier_names

@pragma('vm:never-inline')
int wl_leaf(int rounds) {
  var state = 7;
  for (; rounds > 0; rounds--) {
    state = (state * 5 + rounds) % 65521;
  }
  return state;
}

@pragma('vm:never-inline')
int wl_inner(int rounds) => wl_leaf(rounds) ^ 1;

@pragma('vm:never-inline')
int wl_middle(int rounds) => wl_inner(rounds) ^ 2;

@pragma('vm:never-inline')
int wl_outer(int rounds) => wl_middle(rounds) ^ 4;

void main(List<String> args) {
  var sum = 0;
  for (var calls = args.isEmpty ? 50000 : int.parse(args[0]); calls > 0; calls--) {
    sum += wl_outer(5000);
  }
  print(sum);
}
