//! PHP, whose JIT writes a perf map.

use jitperf_engine::RuntimeId;

use crate::{BinaryContents, Runtime};

pub(crate) struct Php;

impl Runtime for Php {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("php")
    }

    fn name(&self) -> &'static str {
        "PHP"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("zend_execute")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["php", "php-fpm", "php-cgi", "libphp"]
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some(
            "only compiled functions have frames: start it with -d opcache.enable_cli=1 -d opcache.jit=tracing \
             -d opcache.jit_buffer_size=64M -d opcache.jit_debug=16",
        )
    }
}
