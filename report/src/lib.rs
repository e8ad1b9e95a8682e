//! Flame graphs, Firefox Profiler files and pprof from a jitperf profile.
