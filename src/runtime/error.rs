//! An OpenCL error code together with the reason for it.

use std::fmt;

use opencl_sys::cl_int;

#[derive(Clone, Debug)]
pub struct Error {
    pub code: cl_int,
    pub name: &'static str,
    pub reason: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.reason)
    }
}

/// Makes an [`Error`] from a code's name and a formatted reason.
macro_rules! error {
    ($code:ident, $($reason:tt)+) => {
        $crate::runtime::Error {
            code: opencl_sys::$code,
            name: stringify!($code),
            reason: format!($($reason)+),
        }
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::runtime::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

impl From<crate::hw::Error> for Error {
    fn from(cause: crate::hw::Error) -> Self {
        error!(CL_OUT_OF_RESOURCES, "{cause}")
    }
}

impl From<crate::mm::Error> for Error {
    fn from(cause: crate::mm::Error) -> Self {
        match cause {
            crate::mm::Error::HostMemory(_) => error!(CL_OUT_OF_HOST_MEMORY, "{cause}"),
            _ => error!(CL_OUT_OF_RESOURCES, "{cause}"),
        }
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(cause: std::collections::TryReserveError) -> Self {
        error!(CL_OUT_OF_HOST_MEMORY, "{cause}")
    }
}
