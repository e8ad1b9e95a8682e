//! A preloaded library that logs the code of unmodified runtimes.
