// Makes args[0] rounds of tiny calls, which Dart inlines: round > link_0 > link_1 > link_2 > link_3.
// ignore_for_file: non_constant_identifier_names
import 'dart:typed_data';

final table = Int32List(1024);

int link_3(int a) => (table[a & 1023] += a * 31) & 0xffffff;

int link_2(int a) => link_3(a + 7) % 8191;

int link_1(int a) => link_2(a) * link_2(a ^ 5);

int link_0(int a) => link_1(a) % 65521;

int round(int state) {
  for (var call = 0; call < 20000; call++) {
    state = link_0(state + call);
  }
  return state;
}

void main(List<String> args) {
  var state = 0;
  for (var rounds = int.parse(args[0]); rounds > 0; rounds--) {
    state = round(state);
  }
  print(state);
}
