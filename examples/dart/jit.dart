// Generates machine code, and tells profilers of it through jitperf's C interface.
//
//     jitperf record -- dart examples/dart/jit.dart
//
// Without the preload library, the program runs as it would without the call of `logFunction`.
import 'dart:ffi';
import 'dart:typed_data';

import 'jitperf.dart';

final _mmap = DynamicLibrary.process()
    .lookupFunction<
      Pointer<Uint8> Function(IntPtr, Size, Int, Int, Int, Long),
      Pointer<Uint8> Function(int, int, int, int, int, int)
    >('mmap');
final _mprotect = DynamicLibrary.process()
    .lookupFunction<Int Function(Pointer, Size, Int), int Function(Pointer, int, int)>('mprotect');

/// A function that counts its argument down to zero.
Uint8List countdown() => switch (Abi.current()) {
  // dec rdi; jnz -5; ret
  Abi.linuxX64 => Uint8List.fromList([0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3]),
  // subs x0, x0, #1; b.ne -4; ret
  Abi.linuxArm64 => Uint32List.fromList([0xf1000400, 0x54ffffe1, 0xd65f03c0]).buffer.asUint8List(),
  final other => throw UnsupportedError('no code for $other'),
};

/// Copies code to where it can run.
Pointer<Uint8> install(Uint8List code) {
  const read = 1, write = 2, execute = 4, privateAnonymous = 0x22;
  final memory = _mmap(0, code.length, read | write, privateAnonymous, -1, 0);
  if (memory.address == -1) throw OutOfMemoryError();
  memory.asTypedList(code.length).setAll(0, code);
  if (_mprotect(memory, code.length, read | execute) != 0) throw StateError('cannot make code executable');
  return memory;
}

@pragma('vm:never-inline')
void spin(void Function(int) generated) {
  for (var round = 0; round < 1500; round++) {
    generated(1000000);
  }
}

void main() {
  final code = countdown();
  final address = install(code);
  logFunction('generated::countdown', address, code.length, Unwind.leaf);
  spin(address.cast<NativeFunction<Void Function(Int64)>>().asFunction());
}
