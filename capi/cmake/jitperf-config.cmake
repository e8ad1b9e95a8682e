# find_package(jitperf) gives these targets:
#
#   jitperf::header   jitperf.h alone, which logs when libjitperf_preload.so is preloaded
#   jitperf::static   libjitperf.a
#   jitperf::shared   libjitperf.so

if(TARGET jitperf::header)
  return()
endif()

get_filename_component(_jitperf_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(jitperf::header INTERFACE IMPORTED)
set_target_properties(jitperf::header PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_jitperf_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")

add_library(jitperf::static STATIC IMPORTED)
set_target_properties(jitperf::static PROPERTIES
  IMPORTED_LOCATION "${_jitperf_prefix}/lib/libjitperf.a"
  INTERFACE_COMPILE_DEFINITIONS JITPERF_LINK
  INTERFACE_LINK_LIBRARIES "jitperf::header;pthread;m")

if(EXISTS "${_jitperf_prefix}/lib/libjitperf.so.0")
  add_library(jitperf::shared SHARED IMPORTED)
  set_target_properties(jitperf::shared PROPERTIES
    IMPORTED_LOCATION "${_jitperf_prefix}/lib/libjitperf.so.0"
    IMPORTED_SONAME libjitperf.so.0
    INTERFACE_COMPILE_DEFINITIONS JITPERF_LINK
    INTERFACE_LINK_LIBRARIES jitperf::header)
endif()

unset(_jitperf_prefix)
