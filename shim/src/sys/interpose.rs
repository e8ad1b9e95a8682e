//! Puts functions in front of those of libc.

/// Exports hooks. A row has the form `[names] (arguments) -> result = |next| body;`.
///
/// Each of the names gets a hook with that body, which runs in an `unsafe` block. In the body, `next` is the function
/// that the hook hides. Elsewhere in the module, `NAME::next()` gives that function.
macro_rules! hooks {
    ($([$($name:ident)+] $arguments:tt -> $result:ty = |$next:ident| $body:expr;)*) => {
        $($(hooks!(@one $name $arguments $result, $next, $body);)+)*

        /// Looks up what the hooks hide. A later look-up would be unsafe in a signal handler, and would clear the
        /// host's `dlerror`. A hook looks up on demand only if it is called before this library's constructor.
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
