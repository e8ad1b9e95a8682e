//! The C interface of jitperf's agent.
