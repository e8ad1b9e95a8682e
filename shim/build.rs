//! Sets how `libjitperf_preload.so` is linked. Most options make loading cheap, since every process pays for that.

/// Functions of libc that the loader should look up at their first call, and not in every process. A function that
/// is missing here costs a little time. A function that the standard library refers to weakly must not be here.
const LAZY: &str = "
    __xpg_strerror_r abort access getrlimit setenv bcmp chmod clock_gettime clock_nanosleep close dl_iterate_phdr
    dladdr dlclose dlerror dlopen fallocate64 fchmod fclose fcntl fopencookie free fstat64 ftruncate64 getauxval getcwd
    __errno_location getenv getpid getppid getrlimit64 linkat lseek64 madvise malloc memcmp memcpy memmove memset mkdtemp mmap
    mmap64 mprotect msync mtx_unlock pause pipe2 poll posix_memalign process_vm_readv
    pthread_attr_destroy pthread_attr_getguardsize pthread_attr_getstack pthread_attr_getstacksize pthread_attr_init
    pthread_attr_setstacksize pthread_detach pthread_getattr_np pthread_getcpuclockid
    pthread_key_create pthread_key_delete pthread_self pthread_setcancelstate pthread_setname_np
    pthread_setspecific pwritev64 read readlink realloc realpath rmdir sched_yield sigaddset
    execv memfd_create __fsetlocking flock pread64 stat64 statfs64 strlen syscall sysconf unlink
    closedir dirfd opendir readdir64";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn link(argument: &str) {
    println!("cargo::rustc-link-arg-cdylib={argument}");
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A JVM that has loaded the library keeps pointers into it.
    link("-Wl,-z,nodelete");
    // `jitperf record -p` removes the copy that it has made for a JVM, and asks for it by this name the next time.
    link("-Wl,-soname,libjitperf_preload.so");
    // A missing symbol would keep every program from starting.
    link("-Wl,-z,defs");
    // The loader need not search every library for symbols that are in this one.
    link("-Wl,-Bsymbolic");
    // C's start-up files would add four look-ups and two pages, for nothing that Rust uses.
    link("-nostartfiles");
    link("-Wl,-z,lazy");
    // The agent unmaps its own memory without passing through the hook.
    link("-Wl,--wrap=munmap");

    // Only GNU ld and LLD can add to their own layout.
    let linker = variable("RUSTC_LINKER") + &variable("CARGO_ENCODED_RUSTFLAGS");
    if !["gold", "mold", "wild"].iter().any(|other| linker.contains(other)) {
        println!("cargo::rerun-if-changed=startup.ld");
        link(&format!("-T{}/startup.ld", variable("CARGO_MANIFEST_DIR")));
    }

    // On other CPUs, Rust's calls can be lazy as they are. `sys/x86_64` has the other half of this.
    if variable("CARGO_CFG_TARGET_ARCH") == "x86_64" {
        let names: Vec<_> = LAZY.split_whitespace().collect();
        link(&format!("-Wl,--wrap={}", names.join(",--wrap=")));
        println!("cargo::rustc-env=LAZY_FUNCTIONS={}", names.join(","));
    }
}
