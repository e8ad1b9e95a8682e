; Spends most of a CPU second in wl_outer > wl_middle > wl_inner > wl_leaf, with no frame pointers.
; The debug info puts the loop of wl_leaf on line 12 of /src/chain.toy.

define i32 @wl_leaf(i32 %rounds) noinline uwtable !dbg !4 {
entry:
  br label %loop, !dbg !5
loop:
  %left = phi i32 [ %rounds, %entry ], [ %next, %loop ]
  %state = phi i32 [ 7, %entry ], [ %sum, %loop ]
  %product = mul i32 %state, %state, !dbg !6
  %sum = add i32 %product, %left, !dbg !6
  %next = sub i32 %left, 1, !dbg !6
  %done = icmp eq i32 %next, 0, !dbg !6
  br i1 %done, label %end, label %loop, !dbg !6
end:
  ret i32 %sum, !dbg !7
}

define i32 @wl_inner(i32 %rounds) noinline uwtable {
  %value = call i32 @wl_leaf(i32 %rounds)
  %result = xor i32 %value, %rounds
  ret i32 %result
}

define i32 @wl_middle(i32 %rounds) noinline uwtable {
  %room = alloca [100 x i32]
  %slot = getelementptr [100 x i32], [100 x i32]* %room, i32 0, i32 50
  %value = call i32 @wl_inner(i32 %rounds)
  store volatile i32 %value, i32* %slot
  ret i32 %value
}

define i32 @wl_outer(i32 %rounds) noinline uwtable {
  %value = call i32 @wl_middle(i32 %rounds)
  %result = xor i32 %value, 4
  ret i32 %result
}

declare i64 @clock()

define i32 @main() uwtable {
entry:
  br label %loop
loop:
  call i32 @wl_outer(i32 1000000)
  %microseconds = call i64 @clock()
  %done = icmp sgt i64 %microseconds, 600000
  br i1 %done, label %end, label %loop
end:
  ret i32 0
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "chain.toy", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})
!4 = distinct !DISubprogram(name: "wl_leaf", file: !1, line: 10, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DILocation(line: 11, scope: !4)
!6 = !DILocation(line: 12, scope: !4)
!7 = !DILocation(line: 13, scope: !4)
