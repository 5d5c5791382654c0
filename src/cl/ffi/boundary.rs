//! Turns entry points into C functions, which log every error and let no panic out.
//!
//! Each wrapper is generic over the entry point's own zero-sized type, so its C signature
//! follows from the Rust one, and the dispatch table checks that against the headers'.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use opencl_sys::{CL_SUCCESS, cl_command_queue, cl_event, cl_int, cl_uint};

use super::args::{Address, Arg, Out};
use super::handle::{Kind, Ref};
use super::info::Info;
use crate::error::{Result, error};

/// A call that returns a status.
#[derive(Clone, Copy)]
pub struct Status;
/// A `clGet…Info` call. The wrapper takes the three last parameters.
#[derive(Clone, Copy)]
pub struct Query;
/// A call that returns a pointer. The wrapper takes `errcode_ret`.
#[derive(Clone, Copy)]
pub struct Create;
/// A call that returns a pointer and has no way to tell why it is NULL.
#[derive(Clone, Copy)]
pub struct Pointer;
/// A `clEnqueue…` call. The wrapper makes a [`QueueCall`] of its first and three last parameters.
#[derive(Clone, Copy)]
pub struct Command;
/// The same for a call that returns a pointer, and so has `errcode_ret` after those.
#[derive(Clone, Copy)]
pub struct MapCommand;
/// A `clCommand…KHR` call. The wrapper makes a [`RecordCall`] of its three first and four last
/// parameters.
#[derive(Clone, Copy)]
pub struct Record;
/// A call that returns nothing.
#[derive(Clone, Copy)]
pub struct Void;

/// The first parameter of a [`Command`]'s entry point.
pub trait QueueCall: Sized {
    /// # Safety
    /// They come from an application that keeps to the specification.
    unsafe fn from_raw(
        queue: cl_command_queue,
        wait_count: cl_uint,
        wait_list: *const cl_event,
        event: *mut cl_event,
    ) -> Result<Self>;
}

/// The parameters that every [`Record`] has.
pub struct RawRecordCall {
    pub buffer: *mut c_void,
    pub queue: cl_command_queue,
    pub properties: *const u64,
    pub wait_count: cl_uint,
    pub wait_list: *const cl_uint,
    pub sync_point: *mut cl_uint,
    pub handle: *mut *mut c_void,
}

/// The first parameter of a [`Record`]'s entry point.
pub trait RecordCall: Sized {
    /// # Safety
    /// They come from an application that keeps to the specification.
    unsafe fn from_raw(raw: RawRecordCall) -> Result<Self>;
}

pub trait Entry<Shape, Args>: Copy {
    type C;
    const WRAPPER: Self::C;
}

/// The C function for an entry point, as a slot of the dispatch table holds it.
pub const fn wrap<Shape: Copy, Args, F: Entry<Shape, Args>>(_: Shape, _: F) -> Option<F::C> {
    Some(F::WRAPPER)
}

/// What a `Create` or `Pointer` entry point gives back.
pub trait Created {
    fn into_parts(self) -> (*mut c_void, Result<()>);
}

impl Created for Address {
    fn into_parts(self) -> (*mut c_void, Result<()>) {
        (self.pointer(), Ok(()))
    }
}

impl<T: Kind> Created for Ref<T> {
    fn into_parts(self) -> (*mut c_void, Result<()>) {
        (self.hand_out(), Ok(()))
    }
}

/// An object that exists although the call failed.
impl<T: Kind> Created for (Ref<T>, Result<()>) {
    fn into_parts(self) -> (*mut c_void, Result<()>) {
        (self.0.hand_out(), self.1)
    }
}

/// Runs `body` on the entry point `F`, and returns the status for C.
pub fn guard<F: Copy>(body: impl FnOnce(F) -> Result<()>) -> cl_int {
    guard_as(str::to_owned, body)
}

/// The same for a call whose name in the log is made from that of its entry point.
fn guard_as<F: Copy>(rename: fn(&str) -> String, body: impl FnOnce(F) -> Result<()>) -> cl_int {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes, and `wrap` was given a value of it that this one is a copy of.
    let entry: F = unsafe { std::mem::zeroed() };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(entry)))
        .unwrap_or_else(|_| Err(error!(CL_OUT_OF_HOST_MEMORY, "the driver panicked")));
    outcome.map_or_else(
        |error| {
            let name = std::any::type_name::<F>()
                .rsplit("::")
                .next()
                .unwrap_or_default();
            log::debug!("{}: {error}", rename(name));
            error.code
        },
        |()| CL_SUCCESS,
    )
}

/// The function that records the command which this one enqueues.
fn recording_twin(function: &str) -> String {
    let command = function.strip_prefix("clEnqueue");
    command.map_or(function.into(), |it| format!("clCommand{it}KHR"))
}

fn guard_creation<F: Copy, R: Created>(body: impl FnOnce(F) -> Result<R>) -> (*mut c_void, cl_int) {
    let mut created = std::ptr::null_mut();
    let status = guard(|entry| {
        let outcome;
        (created, outcome) = body(entry)?.into_parts();
        outcome
    });
    (created, status)
}

/// Implements `Entry` for one shape and one number of parameters.
macro_rules! wrapper {
    (
        $shape:ty, [$($arg:ident)*], <$($returned:ident)?> $output:ty,
        |$call:ident $(, $extra:ident: $type:ty)*| -> $c_output:ty $body:block
    ) => {
        impl<F, $($arg: Arg,)* $($returned: Created)?> Entry<$shape, ($($arg,)*)> for F
        where
            F: Copy + Fn($($arg),*) -> Result<$output>,
        {
            type C = unsafe extern "C" fn($($arg::Raw,)* $(<$type as Arg>::Raw),*) -> $c_output;

            const WRAPPER: Self::C = {
                unsafe extern "C" fn c_function<F, $($arg: Arg,)* $($returned: Created)?>(
                    $($arg: $arg::Raw,)*
                    $($extra: <$type as Arg>::Raw),*
                ) -> $c_output
                where
                    F: Copy + Fn($($arg),*) -> Result<$output>,
                {
                    $(
                        // SAFETY: the application keeps to the specification.
                        let $arg = unsafe { $arg::from_raw($arg) };
                    )*
                    $(
                        // SAFETY: likewise.
                        let $extra = unsafe { <$type>::from_raw($extra) };
                    )*
                    let $call = move |entry: F| entry($($arg),*);
                    $body
                }
                c_function::<F, $($arg,)* $($returned)?>
            };
        }
    };
}

/// The same for the shapes that have a queue, a wait list and an event.
macro_rules! command_wrapper {
    (
        $shape:ty, [$($arg:ident)*], $output:ty,
        |$call:ident $(, $extra:ident: $type:ty)?| -> $c_output:ty $body:block
    ) => {
        impl<F, Q: QueueCall, $($arg: Arg,)*> Entry<$shape, (Q, $($arg,)*)> for F
        where
            F: Copy + Fn(Q, $($arg),*) -> Result<$output>,
        {
            type C = unsafe extern "C" fn(
                cl_command_queue,
                $($arg::Raw,)*
                cl_uint,
                *const cl_event,
                *mut cl_event,
                $(<$type as Arg>::Raw)?
            ) -> $c_output;

            const WRAPPER: Self::C = {
                unsafe extern "C" fn c_function<F, Q: QueueCall, $($arg: Arg,)*>(
                    queue: cl_command_queue,
                    $($arg: $arg::Raw,)*
                    wait_count: cl_uint,
                    wait_list: *const cl_event,
                    event: *mut cl_event,
                    $($extra: <$type as Arg>::Raw)?
                ) -> $c_output
                where
                    F: Copy + Fn(Q, $($arg),*) -> Result<$output>,
                {
                    $(
                        // SAFETY: the application keeps to the specification.
                        let $extra = unsafe { <$type>::from_raw($extra) };
                    )?
                    // SAFETY: likewise.
                    let $call = move |entry: F| unsafe {
                        entry(Q::from_raw(queue, wait_count, wait_list, event)?, $($arg::from_raw($arg)),*)
                    };
                    $body
                }
                c_function::<F, Q, $($arg,)*>
            };
        }
    };
}

/// The same for the shape that has a command buffer and sync points.
macro_rules! record_wrapper {
    ([$($arg:ident)*]) => {
        impl<F, R: RecordCall, $($arg: Arg,)*> Entry<Record, (R, $($arg,)*)> for F
        where
            F: Copy + Fn(R, $($arg),*) -> Result<()>,
        {
            type C = unsafe extern "C" fn(
                *mut c_void,
                cl_command_queue,
                *const u64,
                $($arg::Raw,)*
                cl_uint,
                *const cl_uint,
                *mut cl_uint,
                *mut *mut c_void,
            ) -> cl_int;

            const WRAPPER: Self::C = {
                unsafe extern "C" fn c_function<F, R: RecordCall, $($arg: Arg,)*>(
                    buffer: *mut c_void,
                    queue: cl_command_queue,
                    properties: *const u64,
                    $($arg: $arg::Raw,)*
                    wait_count: cl_uint,
                    wait_list: *const cl_uint,
                    sync_point: *mut cl_uint,
                    handle: *mut *mut c_void,
                ) -> cl_int
                where
                    F: Copy + Fn(R, $($arg),*) -> Result<()>,
                {
                    let raw = RawRecordCall { buffer, queue, properties, wait_count, wait_list, sync_point, handle };
                    // SAFETY: the application keeps to the specification.
                    guard_as(recording_twin, move |entry: F| unsafe {
                        entry(R::from_raw(raw)?, $($arg::from_raw($arg)),*)
                    })
                }
                c_function::<F, R, $($arg,)*>
            };
        }
    };
}

macro_rules! wrappers {
    ($($first:ident $($rest:ident)*)?) => {
        wrappers!(@shapes [$($first $($rest)*)?]);
        $(wrappers!($($rest)*);)?
    };
    (@shapes $args:tt) => {
        wrapper!(Status, $args, <> (), |call| -> cl_int { guard(call) });
        wrapper!(Void, $args, <> (), |call| -> () { guard(call); });
        wrapper!(Pointer, $args, <R> R, |call| -> *mut c_void { guard_creation(call).0 });
        wrapper!(Create, $args, <R> R, |call, errcode: Out<cl_int>| -> *mut c_void {
            let (created, status) = guard_creation(call);
            errcode.put(status);
            created
        });
        wrapper!(Query, $args, <> Info, |call, room: usize, value: Address, size: Out<usize>| -> cl_int {
            // SAFETY: param_value has room for param_value_size bytes.
            guard(|entry| unsafe { call(entry)?.deliver(room, value, size) })
        });
        record_wrapper!($args);
        command_wrapper!(Command, $args, (), |call| -> cl_int { guard(call) });
        command_wrapper!(MapCommand, $args, Address, |call, errcode: Out<cl_int>| -> *mut c_void {
            let (created, status) = guard_creation(call);
            errcode.put(status);
            created
        });
    };
}

wrappers!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10);
