// As much of jitperf.h as a Dart program needs to log a function. Copy this file.
import 'dart:convert';
import 'dart:ffi';

/// How to get from a function to its caller.
enum Unwind {
  /// jitperf derives the rules from the machine code.
  unknown(0),

  /// The usual frame-pointer prologue and epilogues.
  framePointer(2),

  /// Neither the stack pointer nor the return address moves.
  leaf(3);

  const Unwind(this._kind);
  final int _kind;
}

/// The start of `jitperf_function`. The library takes the fields beyond `structSize` for zeros.
final class _Function extends Struct {
  @Size()
  external int structSize;
  external Pointer<Uint8> name;
  external Pointer code;
  @Size()
  external int codeSize;
  @Uint32()
  external int unwindKind;
  @Uint32()
  external int flags;
}

final _process = DynamicLibrary.process();
final _calloc = _process.lookupFunction<Pointer Function(Size, Size), Pointer Function(int, int)>('calloc');
final _free = _process.lookupFunction<Void Function(Pointer), void Function(Pointer)>('free');

/// Null unless `libjitperf_preload.so` is preloaded.
final _log = _process.providesSymbol('jitperf_log')
    ? _process.lookupFunction<Int Function(Pointer<_Function>), int Function(Pointer<_Function>)>(
        'jitperf_log',
      )
    : null;

/// Logs code that is final and has not yet run. Gives 0, or a negative `errno`.
int logFunction(String name, Pointer code, int size, [Unwind unwind = Unwind.unknown]) {
  final log = _log;
  if (log == null) return 0;
  final text = utf8.encode(name);
  final function = _calloc(1, sizeOf<_Function>() + text.length + 1).cast<_Function>();
  if (function == nullptr) throw OutOfMemoryError();
  function.ref
    ..structSize = sizeOf<_Function>()
    ..name = ((function + 1).cast<Uint8>()..asTypedList(text.length).setAll(0, text))
    ..code = code
    ..codeSize = size
    ..unwindKind = unwind._kind;
  final result = log(function);
  _free(function);
  return result;
}
