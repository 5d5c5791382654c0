//! Calls into libOpenCL.so.1.
//!
//! Functions are looked up by name, and typed by the dispatch table's field of that name. Linking
//! them would need opencl-sys's `static` feature, which Cargo would turn on for the driver too.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_SUCCESS, cl_int};

pub type Handle = *mut c_void;

/// Calls an OpenCL function through the loader.
macro_rules! cl {
    ($name:ident($($argument:expr),* $(,)?)) => {
        match $crate::support::api::function(stringify!($name), |table| table.$name) {
            // SAFETY: tests pass pointers that are null, or valid for the sizes given with them.
            function => unsafe { function($($argument),*) },
        }
    };
}

/// Calls an extension's function, which has no slot in the loader. It is named by opencl-sys's alias
/// of its type.
macro_rules! extension {
    ($type:ident($($argument:expr),* $(,)?)) => {
        match $crate::support::api::extension::<$type>(stringify!($type)).unwrap() {
            // SAFETY: tests pass pointers that are null, or valid for the sizes given with them.
            function => unsafe { function($($argument),*) },
        }
    };
}

/// Calls a function whose last parameter is `errcode_ret`, giving `Result<Handle, cl_int>`.
macro_rules! create {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::support::api::create(|status| cl!($name($($argument,)* status)))
    };
}

/// Calls a `clGet*Info` function, less its last three parameters, giving `Result<Answer, cl_int>`.
macro_rules! info {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::support::api::query(|size, value, size_ret| {
            cl!($name($($argument,)* size, value, size_ret))
        })
    };
}

/// Enqueues a command, after the given events if any, giving `Result<Event, cl_int>`.
macro_rules! enqueue {
    ($queue:expr, $name:ident($($argument:expr),* $(,)?)) => {
        enqueue!($queue, $name($($argument),*), &[])
    };
    ($queue:expr, $name:ident($($argument:expr),* $(,)?), $after:expr) => {
        $crate::support::Event::of_command($after, |count, list, event| {
            cl!($name($queue.0, $($argument,)* count, list, event))
        })
    };
}

pub fn function<F: Copy>(name: &str, _typed_as: fn(&cl_icd_dispatch) -> Option<F>) -> F {
    let symbol = CString::new(name).unwrap();
    // SAFETY: both names are C strings, and the loader's symbol has the type of its table slot.
    unsafe {
        let loader = libc::dlopen(c"libOpenCL.so.1".as_ptr(), libc::RTLD_NOW);
        assert!(!loader.is_null(), "no libOpenCL.so.1: install ocl-icd-opencl-dev");
        let address = libc::dlsym(loader, symbol.as_ptr());
        assert!(!address.is_null(), "the ICD loader lacks {name}");
        std::mem::transmute_copy(&address)
    }
}

/// `alias` is the function's name with `_t` after it.
pub fn extension<F: Copy>(alias: &str) -> F {
    let (name, platform) = (CString::new(alias.trim_end_matches("_t")).unwrap(), super::platform());
    let address = cl!(clGetExtensionFunctionAddressForPlatform(platform, name.as_ptr()));
    // SAFETY: the alias is an optional pointer to that function.
    unsafe { std::mem::transmute_copy(&address) }
}

pub fn dispatch_table(handle: Handle) -> &'static cl_icd_dispatch {
    // SAFETY: cl_khr_icd makes a pointer to the table the first member of every object.
    unsafe { *handle.cast() }
}

pub fn address_of<T: ?Sized>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

pub fn check(status: cl_int) -> Result<(), cl_int> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

pub fn create(call: impl FnOnce(*mut cl_int) -> Handle) -> Result<Handle, cl_int> {
    let mut status = cl_int::MAX;
    let handle = call(&mut status);
    assert_eq!(handle.is_null(), status != CL_SUCCESS, "{handle:?} came with status {status}");
    check(status).map(|()| handle)
}

pub fn query(call: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Result<Answer, cl_int> {
    let mut size = usize::MAX;
    check(call(0, null_mut(), &mut size))?;
    let mut bytes = vec![0xa5_u8; size];
    check(call(size, bytes.as_mut_ptr().cast(), null_mut()))?;
    Ok(Answer(bytes))
}

/// The result of a query. Reading it checks that its size is that of the type.
#[derive(Debug)]
pub struct Answer(pub Vec<u8>);

impl Answer {
    /// `T` must be an integer, a pointer, or an array or C struct of those.
    #[track_caller]
    pub fn list<T: Copy>(&self) -> Vec<T> {
        assert_eq!(self.0.len() % size_of::<T>(), 0, "the answer has {} bytes", self.0.len());
        // SAFETY: each chunk has the size of a `T`, for which all bit patterns are valid.
        let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
        self.0.chunks(size_of::<T>()).map(read).collect()
    }

    #[track_caller]
    pub fn get<T: Copy>(&self) -> T {
        assert_eq!(self.0.len(), size_of::<T>(), "the size of the answer");
        self.list()[0]
    }

    /// The names in an array of `cl_name_version`.
    pub fn names(&self) -> Vec<String> {
        let name = |entry: &[u8]| CStr::from_bytes_until_nul(&entry[4..]).unwrap().to_owned();
        let entries = self.0.chunks(size_of::<opencl_sys::cl_name_version>());
        entries.map(|entry| name(entry).into_string().unwrap()).collect()
    }

    #[track_caller]
    pub fn text(&self) -> String {
        let text = CStr::from_bytes_with_nul(&self.0).expect("one NUL, at the end");
        text.to_string_lossy().into_owned()
    }
}
