//! The little of JVMTI that the agent uses. The numbers are those of its specification.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::{ptr, slice};

use super::names;

/// A `JavaVM *`, a `JNIEnv *` or a `jvmtiEnv *`. It leads to a table of functions.
pub(super) type Interface = *const *const *const c_void;

/// A `jmethodID`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(super) struct MethodId(pub(super) usize);

/// A `jclass`, which lasts until the end of the event or of the local frame.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct ClassRef(pub(super) usize);

/// A `jvmtiEnv *` that the JVM has given out.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Jvmti(Interface);

// SAFETY: an environment is valid in every thread of its JVM.
unsafe impl Send for Jvmti {}

/// Calls the function in a slot of an [`Interface`]'s table, counted from 1. Each argument is written as
/// `value => its type`. The error is the JVM's code.
macro_rules! call {
    ($interface:expr, $slot:expr $(, $argument:expr => $type:ty)*) => {{
        let function = (*$interface).add($slot - 1).cast::<unsafe extern "C" fn(Interface $(, $type)*) -> i32>();
        match (*function)($interface $(, $argument)*) {
            0 => Ok(()),
            error => Err(error),
        }
    }};
}

// The slots of a `JavaVM`.
const GET_ENV: usize = 7;

// The slots of a `JNIEnv`.
const PUSH_LOCAL_FRAME: usize = 20;
const POP_LOCAL_FRAME: usize = 21;
const GET_OBJECT_CLASS: usize = 32;
const GET_JAVA_VM: usize = 220;

// The slots of a `jvmtiEnv`.
const SET_EVENT_NOTIFICATION_MODE: usize = 2;
const GET_THREAD_INFO: usize = 9;
const DEALLOCATE: usize = 47;
const GET_CLASS_SIGNATURE: usize = 48;
const GET_SOURCE_FILE_NAME: usize = 50;
const GET_CLASS_METHODS: usize = 52;
const GET_METHOD_NAME: usize = 64;
const GET_METHOD_DECLARING_CLASS: usize = 65;
const GET_LINE_NUMBER_TABLE: usize = 70;
const GET_METHOD_LOCATION: usize = 71;
const GET_LOADED_CLASSES: usize = 78;
const SET_EVENT_CALLBACKS: usize = 122;
const GENERATE_EVENTS: usize = 123;
const DISPOSE_ENVIRONMENT: usize = 127;
const GET_PHASE: usize = 133;
const ADD_CAPABILITIES: usize = 142;

// The numbers of events.
const FIRST_EVENT: i32 = 50;
const THREAD_START: i32 = 52;
const CLASS_PREPARE: i32 = 56;
const COMPILED_METHOD_LOAD: i32 = 68;
const COMPILED_METHOD_UNLOAD: i32 = 69;
const DYNAMIC_CODE_GENERATED: i32 = 70;

/// `jvmtiEventCallbacks`, which has a slot for each event from the first on.
#[derive(Default)]
#[repr(C)]
pub(super) struct Callbacks {
    pub(super) unused_first: [usize; (THREAD_START - FIRST_EVENT) as usize],
    pub(super) thread_start: Option<unsafe extern "C" fn(Jvmti, Interface, usize)>,
    pub(super) unused_second: [usize; (CLASS_PREPARE - THREAD_START - 1) as usize],
    pub(super) class_prepare: Option<unsafe extern "C" fn(Jvmti, Interface, usize, ClassRef)>,
    pub(super) unused_third: [usize; (COMPILED_METHOD_LOAD - CLASS_PREPARE - 1) as usize],
    pub(super) compiled_method_load: Option<CompiledMethodLoad>,
    pub(super) compiled_method_unload: Option<unsafe extern "C" fn(Jvmti, MethodId, usize)>,
    pub(super) dynamic_code_generated: Option<unsafe extern "C" fn(Jvmti, *const c_char, usize, i32)>,
}

type CompiledMethodLoad =
    unsafe extern "C" fn(Jvmti, MethodId, i32, usize, i32, *const AddressLocation, *const CompileRecord);

/// `jvmtiAddrLocationMap`.
#[repr(C)]
pub(super) struct AddressLocation {
    pub(super) address: usize,
    pub(super) bytecode: i64,
}

/// `jvmtiCompiledMethodLoadRecordHeader`, HotSpot's form of an event's `compile_info`.
#[repr(C)]
pub(super) struct CompileRecord {
    pub(super) kind: i32,
    pub(super) major_version: i32,
    minor_version: i32,
    pub(super) next: *const CompileRecord,
}

/// `jvmtiCompiledMethodLoadInlineRecord`.
#[repr(C)]
pub(super) struct InlineRecord {
    header: CompileRecord,
    pub(super) count: i32,
    pub(super) stacks: *const InlineStack,
}

/// `PCStackInfo`. The innermost method comes first.
#[repr(C)]
pub(super) struct InlineStack {
    pub(super) address: usize,
    pub(super) depth: i32,
    pub(super) methods: *const MethodId,
    pub(super) bytecodes: *const i32,
}

/// `jvmtiLineNumberEntry`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LineNumber {
    first_bytecode: i64,
    line: u32,
}

/// `jvmtiThreadInfo`.
#[derive(Default)]
#[repr(C)]
struct ThreadInfo {
    name: JvmString,
    priority: i32,
    is_daemon: u8,
    /// These two are references, which the JVM drops at the end of the event.
    thread_group: usize,
    context_class_loader: usize,
}

/// The JVM of `jni`, which must be this thread's `JNIEnv *`.
pub(super) unsafe fn vm_of(jni: Interface) -> Option<Interface> {
    let mut vm = ptr::null();
    // SAFETY: the caller's promise.
    unsafe { call!(jni, GET_JAVA_VM, &mut vm => &mut Interface) }.ok().map(|()| vm)
}

/// Runs `work`, and drops the JNI references that `work` has got. `vm` must be a JVM that runs this thread.
pub(super) unsafe fn in_local_frame(vm: Interface, work: impl FnOnce()) {
    const VERSION_1_6: i32 = 0x1_0006;
    /// Only `-Xcheck:jni` looks at the capacity.
    const CAPACITY: i32 = 65_000;
    let mut jni: Interface = ptr::null();
    // SAFETY: the caller's promise, and the arguments are as specified.
    unsafe {
        let pushed = call!(vm, GET_ENV, &mut jni => &mut Interface, VERSION_1_6 => i32)
            .and_then(|()| call!(jni, PUSH_LOCAL_FRAME, CAPACITY => i32));
        if pushed.is_ok() {
            work();
            let _null = call!(jni, POP_LOCAL_FRAME, 0 => usize);
        }
    }
}

/// `first` must be null, or point to `count` elements that last for `'a`.
pub(super) unsafe fn array<'a, T>(first: *const T, count: i32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count.max(0) as usize) } }
}

/// A string that the JVM has allocated, in its own form of UTF-8.
type JvmString = *mut c_char;

/// `jni` must be this thread's environment, and `object` a reference that is not null.
pub(super) unsafe fn class_of_object(jni: Interface, object: usize) -> ClassRef {
    type GetObjectClass = unsafe extern "C" fn(Interface, usize) -> ClassRef;
    // SAFETY: the caller's promise, and the slot has a function of this type.
    unsafe { (*(*jni).add(GET_OBJECT_CLASS - 1).cast::<GetObjectClass>())(jni, object) }
}

impl Jvmti {
    /// Makes a new environment. `vm` must be a JVM.
    pub(super) unsafe fn new(vm: Interface) -> Result<Self, i32> {
        const VERSION_1_0: i32 = 0x3001_0000;
        let mut jvmti = ptr::null();
        // SAFETY: the caller's promise.
        unsafe { call!(vm, GET_ENV, &mut jvmti => &mut Interface, VERSION_1_0 => i32) }.map(|()| Self(jvmti))
    }

    /// Ends the environment. Neither `self` nor a copy may be used again.
    pub(super) unsafe fn dispose(self) {
        // SAFETY: the caller's promise.
        let _ = unsafe { call!(self.0, DISPOSE_ENVIRONMENT) };
    }

    /// Whether the JVM is loading the agents of its command line.
    pub(super) fn is_starting(self) -> bool {
        const ON_LOAD: i32 = 1;
        let mut phase = 0;
        // SAFETY: the arguments are as specified.
        unsafe { call!(self.0, GET_PHASE, &mut phase => &mut i32) }.is_ok() && phase == ON_LOAD
    }

    /// Asks for the events about machine code.
    pub(super) fn subscribe(self, callbacks: &Callbacks) -> Result<(), i32> {
        const CAN_GET_SOURCE_FILES_AND_LINES: u32 = 1 << 11 | 1 << 12;
        const CAN_GENERATE_COMPILED_METHOD_LOADS: u32 = 1 << 27;
        // SAFETY: the arguments are as specified, and the JVM copies the structs.
        unsafe {
            let add = |bits| call!(self.0, ADD_CAPABILITIES, &[bits, 0, 0, 0] => &[u32; 4]);
            add(CAN_GENERATE_COMPILED_METHOD_LOADS)?;
            let _names_are_enough = add(CAN_GET_SOURCE_FILES_AND_LINES);
            call!(self.0, SET_EVENT_CALLBACKS, callbacks => &Callbacks, size_of::<Callbacks>() as i32 => i32)?;
        }
        self.enable(DYNAMIC_CODE_GENERATED)?;
        self.enable(COMPILED_METHOD_LOAD)?;
        self.enable(COMPILED_METHOD_UNLOAD)
    }

    fn enable(self, event: i32) -> Result<(), i32> {
        const ENABLE: i32 = 1;
        // SAFETY: the arguments are as specified.
        unsafe { call!(self.0, SET_EVENT_NOTIFICATION_MODE, ENABLE => i32, event => i32, 0 => usize) }
    }

    /// Has a running JVM send the events for the machine code that it has already. They arrive in this thread.
    pub(super) fn replay(self) -> Result<(), i32> {
        // SAFETY: the arguments are as specified.
        let generate = |event| unsafe { call!(self.0, GENERATE_EVENTS, event => i32) };
        generate(DYNAMIC_CODE_GENERATED)?;
        generate(COMPILED_METHOD_LOAD)
    }

    /// Asks to hear of new threads.
    pub(super) fn follow_threads(self) -> Result<(), i32> {
        self.enable(THREAD_START)
    }

    /// The address of the table of functions, which lies in the JVM's library.
    pub(super) fn address_in_jvm(self) -> usize {
        // SAFETY: the JVM has given out this environment.
        unsafe { *self.0 }.addr()
    }

    pub(super) fn current_threads_name(self) -> Option<String> {
        let mut info = ThreadInfo::default();
        // SAFETY: the arguments are as specified, and the string is ours to free.
        unsafe {
            call!(self.0, GET_THREAD_INFO, 0 => usize, &mut info => &mut ThreadInfo).ok()?;
            if info.name.is_null() { None } else { Some(self.take_string(info.name)) }
        }
    }

    /// Asks to hear of new classes, and returns the classes that are loaded already.
    pub(super) fn follow_classes(self) -> Option<Vec<ClassRef>> {
        let mut count = 0;
        let mut first = ptr::null_mut();
        self.enable(CLASS_PREPARE).ok()?;
        // SAFETY: the arguments are as specified, and the array is ours to free.
        unsafe {
            call!(self.0, GET_LOADED_CLASSES, &mut count => &mut i32, &mut first => &mut *mut ClassRef)
                .ok()?;
            Some(self.take_array(first, count))
        }
    }

    /// Returns `None` if the class has no methods.
    pub(super) fn methods(self, class: ClassRef) -> Option<Vec<MethodId>> {
        let mut count = 0;
        let mut first = ptr::null_mut();
        // SAFETY: the arguments are as specified, and the array is ours to free.
        unsafe {
            call!(
                self.0,
                GET_CLASS_METHODS,
                class => ClassRef,
                &mut count => &mut i32,
                &mut first => &mut *mut MethodId
            )
            .ok()?;
            Some(self.take_array(first, count)).filter(|methods| !methods.is_empty())
        }
    }

    pub(super) fn class_of(self, method: MethodId) -> Option<ClassRef> {
        let mut class = ClassRef(0);
        // SAFETY: the arguments are as specified.
        unsafe { call!(self.0, GET_METHOD_DECLARING_CLASS, method => MethodId, &mut class => &mut ClassRef) }
            .ok()?;
        Some(class)
    }

    pub(super) fn descriptor(self, class: ClassRef) -> Option<String> {
        let mut descriptor = ptr::null_mut();
        // SAFETY: the arguments are as specified, and the string is ours to free.
        unsafe {
            call!(self.0, GET_CLASS_SIGNATURE, class => ClassRef, &mut descriptor => &mut JvmString, 0 => usize)
                .ok()?;
            Some(self.take_string(descriptor))
        }
    }

    pub(super) fn source_file(self, class: ClassRef) -> Option<String> {
        let mut file = ptr::null_mut();
        // SAFETY: the arguments are as specified, and the string is ours to free.
        unsafe {
            call!(self.0, GET_SOURCE_FILE_NAME, class => ClassRef, &mut file => &mut JvmString).ok()?;
            Some(self.take_string(file))
        }
    }

    pub(super) fn name_and_signature(self, method: MethodId) -> Option<(String, String)> {
        let mut name = ptr::null_mut();
        let mut signature = ptr::null_mut();
        // SAFETY: the arguments are as specified, and the strings are ours to free.
        unsafe {
            call!(
                self.0,
                GET_METHOD_NAME,
                method => MethodId,
                &mut name => &mut JvmString,
                &mut signature => &mut JvmString,
                0 => usize
            )
            .ok()?;
            Some((self.take_string(name), self.take_string(signature)))
        }
    }

    /// Returns 0 for a native or an abstract method.
    pub(super) fn bytecode_size(self, method: MethodId) -> usize {
        let mut first = 0;
        let mut last = -1;
        // SAFETY: the arguments are as specified.
        let _has_no_bytecode = unsafe {
            call!(self.0, GET_METHOD_LOCATION, method => MethodId, &mut first => &mut i64, &mut last => &mut i64)
        };
        (last + 1).clamp(0, u16::MAX.into()) as usize
    }

    /// Each line's first bytecode and its number.
    pub(super) fn lines(self, method: MethodId) -> Option<Vec<(u32, u32)>> {
        let mut count = 0;
        let mut first = ptr::null_mut();
        // SAFETY: the arguments are as specified, and the array is ours to free.
        unsafe {
            call!(
                self.0,
                GET_LINE_NUMBER_TABLE,
                method => MethodId,
                &mut count => &mut i32,
                &mut first => &mut *mut LineNumber
            )
            .ok()?;
            Some(
                self.take_array(first, count)
                    .iter()
                    .map(|entry| (entry.first_bytecode as u32, entry.line))
                    .collect(),
            )
        }
    }

    /// Copies and frees an array that the JVM has allocated.
    unsafe fn take_array<T: Copy>(self, first: *mut T, count: i32) -> Vec<T> {
        // SAFETY: the caller gives up an array that the JVM has allocated.
        unsafe {
            let copy = array(first, count).to_vec();
            self.free(first);
            copy
        }
    }

    /// Copies and frees a string that the JVM has allocated.
    unsafe fn take_string(self, text: JvmString) -> String {
        // SAFETY: the caller gives up a string that the JVM has allocated.
        unsafe {
            let copy = names::decode(CStr::from_ptr(text).to_bytes());
            self.free(text);
            copy
        }
    }

    unsafe fn free<T>(self, memory: *mut T) {
        // SAFETY: the caller gives up memory that the JVM has allocated.
        let _ = unsafe { call!(self.0, DEALLOCATE, memory => *mut T) };
    }
}
