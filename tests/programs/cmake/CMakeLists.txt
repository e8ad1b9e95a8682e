# Uses the installed package in each way.
cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(jitperf 0.1 REQUIRED)

foreach(way header static shared)
  add_executable(with_${way} ../capi.c)
  target_link_libraries(with_${way} PRIVATE jitperf::${way})
endforeach()

add_library(plug_in MODULE ../../../examples/recipes/interpreter.c)
target_link_libraries(plug_in PRIVATE jitperf::static)
