//! Prints what a kernel has printed.

use std::io::Write;

use super::job::Launch;
use crate::compiler::Dropped;

/// Writes through C's `stdout`, so that the text keeps its place among the application's own.
///
/// # Safety
/// The launch must have ended or been stopped.
pub unsafe fn print_output(launch: Launch<'_>) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let Some(buffer) = launch.printf() else {
        return;
    };
    let formats = launch.dispatch.code.module.code.printf_formats();
    // SAFETY: the caller's promise.
    let printed = formats.render(unsafe { buffer.bytes() });
    // SAFETY: the slice is valid for its length, and stdio locks the stream.
    unsafe {
        libc::fwrite(printed.text.as_ptr().cast(), 1, printed.text.len(), stdout);
        libc::fflush(stdout);
    }
    if !printed.assertions.is_empty() {
        // As `assert` does on the host. DPC++ would ignore the launch's failure, and go on.
        let _ = std::io::stderr().write_all(&printed.assertions);
        std::process::abort();
    }
    let dropped = match printed.dropped {
        Dropped::None => return,
        Dropped::Calls(1) => "1 call of printf was".into(),
        Dropped::Calls(count) => format!("{count} calls of printf were"),
        Dropped::Uncounted => "some calls of printf were".into(),
    };
    log::warn!(
        "kernel `{}`: {dropped} dropped, because the buffer of {} MiB was full; RESCL_PRINTF_MIB \
         sets its size",
        launch.dispatch.name(),
        buffer.size() >> 20
    );
}
