"""Spends argv[1] CPU seconds in wl_outer > wl_middle > wl_inner > wl_leaf, in wasmtime with its jitdump."""

import sys
import time

import wasmtime

SOURCE = """
(module
  (func $wl_leaf (param $rounds i32) (result i32) (local $state i32)
    (loop $again
      (local.set $state (i32.add (i32.mul (local.get $state) (i32.const 5)) (local.get $rounds)))
      (local.set $rounds (i32.sub (local.get $rounds) (i32.const 1)))
      (br_if $again (local.get $rounds)))
    (local.get $state))
  (func $wl_inner (param i32) (result i32) (i32.xor (call $wl_leaf (local.get 0)) (i32.const 1)))
  (func $wl_middle (param i32) (result i32) (i32.xor (call $wl_inner (local.get 0)) (i32.const 2)))
  (func $wl_outer (export "wl_outer") (param i32) (result i32)
    (i32.xor (call $wl_middle (local.get 0)) (i32.const 4))))
"""

config = wasmtime.Config()
config.profiler = "jitdump"
store = wasmtime.Store(wasmtime.Engine(config))
wl_outer = wasmtime.Instance(store, wasmtime.Module(store.engine, SOURCE), []).exports(store)["wl_outer"]
deadline = time.process_time() + float(sys.argv[1] if len(sys.argv) > 1 else 1)
while time.process_time() < deadline:
    wl_outer(store, 4_000_000)
