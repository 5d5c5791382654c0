//! The pointers that applications pass in.
//!
//! They exist only as parameters of a call from C, so they carry the promise that the
//! specification demands of its caller: each is NULL or valid, for as many elements as the
//! parameter beside it says. A count given to a method here must be that parameter.

use std::ffi::{CStr, c_char, c_void};

use crate::runtime::{Result, ensure, error};

/// A parameter of an entry point.
pub(super) trait Arg {
    /// The type that the C prototype has.
    type Raw: Copy;

    /// # Safety
    /// `raw` comes from an application that keeps to the specification.
    unsafe fn from_raw(raw: Self::Raw) -> Self;
}

macro_rules! passed_as_is {
    ($([$($generic:ident),*] $type:ty;)*) => {$(
        impl<$($generic),*> Arg for $type {
            type Raw = Self;

            unsafe fn from_raw(raw: Self) -> Self {
                raw
            }
        }
    )*};
}

passed_as_is! {
    [] i32;
    [] u32;
    [] u64;
    [] usize;
    [A, B] Option<unsafe extern "C" fn(A, B)>;
    [A, B, C] Option<unsafe extern "C" fn(A, B, C)>;
    [A, B, C, D] Option<unsafe extern "C" fn(A, B, C, D)>;
}

/// A pointer that the driver stores or hands on, but does not follow here.
#[derive(Clone, Copy)]
pub(super) struct Address(pub usize);

impl Address {
    pub fn pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn require(self, name: &str) -> Result<usize> {
        ensure!(!self.is_null(), CL_INVALID_VALUE, "{name} is NULL");
        Ok(self.0)
    }

    /// As the start of an array of `T`.
    pub fn elements<T>(self) -> In<T> {
        In(self.pointer().cast_const().cast())
    }
}

impl Arg for Address {
    type Raw = *mut c_void;

    unsafe fn from_raw(raw: *mut c_void) -> Self {
        Self(raw.expose_provenance())
    }
}

/// A pointer to what the call reads.
pub(super) struct In<T>(*const T);

impl<T> Arg for In<T> {
    type Raw = *const T;

    unsafe fn from_raw(raw: *const T) -> Self {
        Self(raw)
    }
}

impl<T> In<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn address(&self) -> Address {
        Address(self.0.expose_provenance())
    }

    pub fn cast<U>(&self) -> In<U> {
        In(self.0.cast())
    }
}

impl<T: Copy> In<T> {
    /// The element at `index`; `None` if the pointer is NULL.
    pub fn at(&self, index: usize) -> Option<T> {
        // SAFETY: the module's promise. A `void *` need not be aligned.
        (!self.is_null()).then(|| unsafe { self.0.add(index).read_unaligned() })
    }

    /// Copies an array that is NULL exactly when it is empty.
    pub fn list(&self, count: usize, name: &str) -> Result<Vec<T>> {
        ensure!(
            self.is_null() == (count == 0),
            CL_INVALID_VALUE,
            "{name} is {}NULL, but its count is {count}",
            if count == 0 { "not " } else { "" }
        );
        let mut list = Vec::new();
        list.try_reserve_exact(count)?;
        list.extend((0..count).filter_map(|index| self.at(index)));
        Ok(list)
    }

    /// Copies an array that must have elements.
    pub fn full_list(&self, count: usize, name: &str) -> Result<Vec<T>> {
        ensure!(count > 0, CL_INVALID_VALUE, "{name} is empty");
        self.list(count, name)
    }

    /// Copies a list of names and values, with the zero that ends it. NULL gives nothing.
    pub fn properties(&self) -> Properties<T>
    where
        T: Default + PartialEq,
    {
        let mut list = Vec::new();
        while let Some(name) = self.at(list.len()) {
            list.push(name);
            if name == T::default() {
                break;
            }
            list.extend(self.at(list.len()));
        }
        Properties(list)
    }
}

impl In<c_void> {
    pub fn bytes(&self, size: usize, name: &str) -> Result<&[u8]> {
        ensure!(!self.is_null(), CL_INVALID_VALUE, "{name} is NULL");
        ensure!(
            size <= isize::MAX as usize,
            CL_INVALID_VALUE,
            "{name} cannot be {size} bytes long"
        );
        // SAFETY: the module's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0.cast(), size) })
    }
}

impl In<c_char> {
    /// The string without its terminator; `None` if the pointer is NULL.
    pub fn text(&self) -> Option<&[u8]> {
        // SAFETY: the module's promise.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn required_text(&self, name: &str) -> Result<&[u8]> {
        self.text()
            .ok_or_else(|| error!(CL_INVALID_VALUE, "{name} is NULL"))
    }
}

impl<T> In<*const T> {
    /// Like `full_list`, for an array of pointers to what the call reads.
    pub fn pointers(&self, count: usize, name: &str) -> Result<Vec<In<T>>> {
        Ok(self.full_list(count, name)?.into_iter().map(In).collect())
    }
}

/// A property list as it was given, which queries return unchanged.
#[derive(Default)]
pub(super) struct Properties<T>(pub Vec<T>);

impl<T: Copy + PartialEq> Properties<T> {
    pub fn pairs(&self) -> impl Iterator<Item = (T, T)> {
        self.0
            .as_chunks()
            .0
            .iter()
            .map(|&[name, value]| (name, value))
    }

    pub fn repeated_name(&self) -> Option<T> {
        let mut names = self.pairs().map(|(name, _)| name);
        names.find(|name| self.pairs().filter(|(other, _)| other == name).count() > 1)
    }
}

/// A pointer to what the call writes. Writing through NULL does nothing.
pub(super) struct Out<T>(*mut T);

impl<T> Arg for Out<T> {
    type Raw = *mut T;

    unsafe fn from_raw(raw: *mut T) -> Self {
        Self(raw)
    }
}

impl<T: Copy> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn put(&self, value: T) {
        self.put_all(&[value]);
    }

    pub fn put_all(&self, values: &[T]) {
        if !self.is_null() {
            let (from, to) = (values.as_ptr().cast::<u8>(), self.0.cast::<u8>());
            // SAFETY: the module's promise.
            unsafe { to.copy_from_nonoverlapping(from, size_of_val(values)) };
        }
    }

    /// For an array that C declares without `const`, though the call only reads it.
    pub fn as_input(&self) -> In<T> {
        In(self.0)
    }
}

impl From<Address> for Out<u8> {
    fn from(address: Address) -> Self {
        Self(address.pointer().cast())
    }
}
