//! An open render node: one DRM file, with its own GPU address space.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use nix::errno::Errno;

use super::uapi::{self, Plain, Request};
use crate::hw::{Error, Result};

pub struct Node(File);

impl Node {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path);
        file.map(Self).map_err(|error| os_error("open", &error))
    }

    /// Makes a request and returns it as the kernel left it.
    ///
    /// # Safety
    /// Each address in the request must be valid for what the kernel does with it.
    pub unsafe fn call_with_addresses<R: Request>(&self, request: R) -> Result<R> {
        loop {
            // The kernel copies the struct back even when it fails, so a retry needs a fresh one.
            let mut argument = request;
            // SAFETY: CODE holds the argument's size; the caller answers for its contents.
            let status = unsafe { libc::ioctl(self.0.as_raw_fd(), R::CODE, &raw mut argument) };
            match Errno::result(status) {
                Ok(_) => return Ok(argument),
                // A signal, or userptr pages that moved during the call.
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                Err(errno) => {
                    let request = R::NAME;
                    return Err(Error { request, errno });
                }
            }
        }
    }

    /// Makes a request that holds no CPU address.
    pub fn call<R: SelfContained>(&self, request: R) -> Result<R> {
        // SAFETY: there is no address in the request.
        unsafe { self.call_with_addresses(request) }
    }

    /// Asks an INFO query. An older kernel leaves the fields that it lacks at zero.
    pub fn info<Answer: Plain>(&self, query: u32) -> Result<Answer> {
        let mut answer = Answer::default();
        let request = uapi::Info {
            return_pointer: (&raw mut answer).expose_provenance() as u64,
            return_size: size_of::<Answer>() as u32,
            query,
            // The union of parameters. Only HW_IP_INFO reads it, as the type of engine.
            read_mmr_reg: [uapi::HW_IP_COMPUTE, 0, 0, 0],
        };
        // SAFETY: the kernel writes at most return_size bytes, and any bits make an Answer.
        unsafe { self.call_with_addresses(request) }?;
        Ok(answer)
    }
}

impl AsFd for Node {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub trait SelfContained: Request {}

impl SelfContained for uapi::GemCreate {}
impl SelfContained for uapi::GemMmap {}
impl SelfContained for uapi::GemVa {}
impl SelfContained for uapi::GemWaitIdle {}
impl SelfContained for uapi::Ctx {}
impl SelfContained for uapi::WaitCs {}

pub fn os_error(request: &'static str, error: &std::io::Error) -> Error {
    let errno = error.raw_os_error().map_or(Errno::EIO, Errno::from_raw);
    Error { request, errno }
}
