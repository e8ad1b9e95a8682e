//! Puts functions in front of those of libc.

/// Exports hooks. In each body, `$next` is the function that the hook hides.
macro_rules! hooks {
    ($([$($name:ident)+] $arguments:tt -> $result:ty = |$next:ident| $body:expr;)*) => {
        $($(hooks!(@one $name $arguments $result, $next, $body);)+)*

        /// Looks up what the hooks hide. Later, that would be unsafe in a signal handler and would clear the
        /// host's `dlerror`. Only a constructor that runs before this library's has to do it on the spot.
        pub(crate) fn find_libc() {
            $($($name::next();)+)*
        }
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        mod $name {
            use super::*;

            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;

            #[inline]
            pub(super) fn next() -> Function {
                // SAFETY: the type is that of libc's function.
                static NEXT: $crate::sys::Next<Function> = unsafe { $crate::sys::Next::new(stringify!($name)) };
                NEXT.get()
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                let $next = next();
                // SAFETY: the arguments are the host's, and none is read unchecked until libc has accepted it.
                unsafe { $body }
            }
        }
    };
}

pub(crate) use hooks;
