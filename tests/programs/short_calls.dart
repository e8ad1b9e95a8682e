// Makes 20,000 times args[0] calls of link_0 > link_1 > link_2 > link_3, which do little but call, so that many
// samples fall in prologues and epilogues.
// ignore_for_file: non_constant_identifier_names

@pragma('vm:never-inline')
int link_3(int a) => (a + 1) & 0xffff;

@pragma('vm:never-inline')
int link_2(int a, [int b = 0]) => link_3(a + b) ^ 1;

@pragma('vm:never-inline')
int link_1(int a) => link_2(a) ^ link_2(a, 2);

@pragma('vm:never-inline')
int link_0(int a) => link_1(a) ^ 3;

@pragma('vm:never-inline')
int drive(int state) {
  for (var call = 0; call < 20000; call++) {
    state = link_0(state);
  }
  return state;
}

void main(List<String> args) {
  var state = 0;
  for (var rounds = int.parse(args[0]); rounds > 0; rounds--) {
    state = drive(state);
  }
}
