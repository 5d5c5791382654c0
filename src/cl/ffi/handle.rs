//! Reference-counted objects behind the handles that applications hold.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use opencl_sys::cl_icd::cl_icd_dispatch;

use super::args::{Arg, In, require_some};
use crate::error::{Error, Result};
use crate::os::fork;

static DISPATCH: AtomicPtr<cl_icd_dispatch> = AtomicPtr::new(std::ptr::null_mut());

/// Gives the table that every handle is to start with. It must come before the first is made.
pub fn install(table: &'static cl_icd_dispatch) {
    DISPATCH.store(std::ptr::from_ref(table).cast_mut(), Ordering::Relaxed);
}

pub trait Kind: Send + Sync + Sized {
    const TAG: [u8; 8];
    /// Whether the child of a `fork` may use it. The other objects stand for kernel objects that
    /// it shares with its parent, and for threads that it does not have.
    const SURVIVES_FORK: bool = matches!(&Self::TAG, b"rescl.pl" | b"rescl.de");

    fn invalid(handle: *mut c_void) -> Error;
}

/// Makes each type a kind of handle, with its tag, its noun and the error for a bad handle.
macro_rules! kinds {
    ($($type:ident: $tag:literal, $noun:literal, $code:ident;)*) => {$(
        impl $crate::cl::ffi::handle::Kind for $type {
            const TAG: [u8; 8] = *$tag;

            #[cold]
            fn invalid(handle: *mut std::ffi::c_void) -> $crate::error::Error {
                $crate::error::error!($code, "{handle:p} is not a live {} of this driver", $noun)
            }
        }
    )*};
}

pub(crate) use kinds;

#[repr(C)]
struct Object<T> {
    /// First, where the ICD loader looks.
    dispatch: AtomicPtr<cl_icd_dispatch>,
    tag: [u8; 8],
    /// The application's references. Each is also one of the `Arc`'s.
    references: AtomicU32,
    generation: u32,
    value: T,
}

impl<T: Kind> Object<T> {
    fn is_inherited(&self) -> bool {
        self.generation != fork::generation() && !T::SURVIVES_FORK
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: a field of `self`. Volatile, so that a stale handle is likely to be caught.
        unsafe { (&raw mut self.tag).write_volatile([0; 8]) };
    }
}

/// The driver's own reference to an object.
pub struct Ref<T>(Arc<Object<T>>);

impl<T: Kind> Ref<T> {
    pub fn new(value: T) -> Self {
        let references = AtomicU32::new(0);
        Self(Arc::new(Object {
            dispatch: DISPATCH.load(Ordering::Relaxed).into(),
            tag: T::TAG,
            references,
            generation: fork::generation(),
            value,
        }))
    }

    /// The handle, with no reference for the application.
    pub fn raw(&self) -> *mut c_void {
        Arc::as_ptr(&self.0).cast_mut().cast()
    }

    /// The handle, as a reference that the application must release.
    pub fn hand_out(self) -> *mut c_void {
        self.0.references.fetch_add(1, Ordering::Relaxed);
        Arc::into_raw(self.0).cast_mut().cast()
    }

    pub fn reference_count(&self) -> u32 {
        self.0.references.load(Ordering::Relaxed)
    }

    pub fn downgrade(&self) -> WeakRef<T> {
        WeakRef(Arc::downgrade(&self.0))
    }
}

/// For an object's way back to the one that owns it.
pub struct WeakRef<T>(Weak<Object<T>>);

impl<T> WeakRef<T> {
    pub fn upgrade(&self) -> Option<Ref<T>> {
        self.0.upgrade().map(Ref)
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

/// What an application passed where a `T` belongs: NULL, or a handle of any kind and driver.
pub struct Handle<T>(*mut c_void, PhantomData<T>);

impl<T> Arg for Handle<T> {
    type Raw = *mut c_void;

    unsafe fn from_raw(raw: *mut c_void) -> Self {
        Self(raw, PhantomData)
    }
}

impl<T: Kind> Handle<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    #[inline(always)]
    fn object(&self) -> Result<&Object<T>> {
        let object = self.0.cast_const().cast::<Object<T>>();
        // SAFETY: every ICD's handles start with a table pointer; ours go on with the tag, and
        // are `Arc`s that the application keeps alive during its call.
        unsafe {
            let is_ours =
                || object.cast::<*mut cl_icd_dispatch>().read() == DISPATCH.load(Ordering::Relaxed);
            if object.is_null() || !object.is_aligned() || !is_ours() || (*object).tag != T::TAG {
                return Err(T::invalid(self.0));
            }
            Ok(&*object)
        }
    }

    /// With no counting, for a call that runs no callback.
    #[inline(always)]
    pub fn borrow(&self) -> Result<ManuallyDrop<Ref<T>>> {
        if self.object()?.is_inherited() {
            return Err(self.inherited());
        }
        // SAFETY: it is one of our `Arc`s, and alive. This one is never dropped.
        Ok(ManuallyDrop::new(Ref(unsafe {
            Arc::from_raw(self.0.cast_const().cast())
        })))
    }

    #[cold]
    fn inherited(&self) -> Error {
        Error {
            reason: format!(
                "{:p} belongs to the process that this one forked from",
                self.0
            ),
            ..T::invalid(self.0)
        }
    }

    pub fn get(&self) -> Result<Ref<T>> {
        Ok(Ref::clone(&*self.borrow()?))
    }

    pub fn retain(&self) -> Result<()> {
        if !self.object()?.is_inherited() {
            self.get()?.hand_out();
        }
        Ok(())
    }

    /// A child's exit handlers may release what it inherited. That must free nothing.
    pub fn release(&self) -> Result<()> {
        if self.object()?.is_inherited() {
            return Ok(());
        }
        let object = self.borrow()?;
        let count = &object.0.references;
        (count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| {
            count.checked_sub(1)
        }))
        .map_err(|_| T::invalid(self.0))?;
        // The count was not zero, so `hand_out` left this reference to be taken back.
        drop(ManuallyDrop::into_inner(object));
        Ok(())
    }
}

impl In<*mut c_void> {
    /// Looks up an array of handles, which is NULL exactly when it is empty.
    ///
    /// # Safety
    /// Unless the pointer is NULL, the array must have `count` elements.
    pub unsafe fn handles<T: Kind>(&self, count: u32, name: &str) -> Result<Vec<Ref<T>>> {
        // SAFETY: the caller's promise.
        let raw = unsafe { self.list(count as usize, name) }?;
        (raw.into_iter().map(|raw| Handle(raw, PhantomData).get())).collect()
    }

    /// The same for one that must have elements.
    ///
    /// # Safety
    /// As for `handles`.
    pub unsafe fn some_handles<T: Kind>(&self, count: u32, name: &str) -> Result<Vec<Ref<T>>> {
        // SAFETY: the caller's promise.
        unsafe { self.handles(require_some(count, name)?, name) }
    }
}
