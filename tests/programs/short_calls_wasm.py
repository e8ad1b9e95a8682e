"""Spends argv[1] CPU seconds in link_0 > link_1 > link_2 > link_3, in wasmtime with its jitdump.

They do little but call, so that many samples fall in prologues and epilogues. link_2 takes arguments on the
stack, which it pops itself, and link_1 has a jump table.
"""

import sys
import time

import wasmtime

SOURCE = f"""
(module
  (func $link_3 (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
  (func $link_2 (param {"i32 " * 10}) (result i32) (i32.xor (call $link_3 (local.get 0)) (local.get 9)))
  (func $link_1 (param i32) (result i32)
    (block (block (block (br_table 0 1 2 (i32.and (local.get 0) (i32.const 3))))
        (return (call $link_2 {"(local.get 0) " * 9} (i32.const 0))))
      (return (i32.add (local.get 0) (i32.const 1))))
    (call $link_2 (local.get 0) {"(i32.const 0) " * 9}))
  (func $link_0 (param i32) (result i32) (i32.and (call $link_1 (local.get 0)) (i32.const 0xffff)))
  (func $drive (export "drive") (local $state i32) (local $calls i32)
    (loop $again
      (local.set $state (call $link_0 (local.get $state)))
      (local.set $calls (i32.add (local.get $calls) (i32.const 1)))
      (br_if $again (i32.lt_u (local.get $calls) (i32.const 1000000))))))
"""

config = wasmtime.Config()
config.profiler = "jitdump"
store = wasmtime.Store(wasmtime.Engine(config))
drive = wasmtime.Instance(store, wasmtime.Module(store.engine, SOURCE), []).exports(store)["drive"]
deadline = time.process_time() + float(sys.argv[1])
while time.process_time() < deadline:
    drive(store)
