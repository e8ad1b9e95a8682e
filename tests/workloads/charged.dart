// The time is in two divisions: one in an inlined loop, and one in `main` just after an inlined getter.
class Box {
  final items = [3, 4];
  int get first => items[0];
}

@pragma('vm:prefer-inline')
int looping(int state) {
  for (var i = 0; i < 4; i++) {
    state = (state * 31 + i) % 1000003;
  }
  return state;
}

void main() {
  var state = 1, box = Box();
  for (var i = 0; i < 20000000; i++) {
    state = looping(state) + box.first;
    state = ((state * 7 % 900001) * 7 % 800011) * 7 % 700001;
  }
  print(state);
}
