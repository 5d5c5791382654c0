//! Reports a GPU page fault, whether of a job or of a user queue. It prints the line, writes the
//! journal's event, and builds what INFO_GPUVM_FAULT gives afterwards.

use rescl_sim_shader::Access;

use super::PAGE;
use super::drm::uapi::*;
use crate::engines::pm4::{ADDRESS_MASK, Fault, sign_extend};
use crate::journal::{self, Cause, Event, Journal};

/// That of every job.
const VMID: u32 = 1;

/// Journals the fault, and prints it if there is a `why`.
pub fn report(journal: &Journal, job: u64, fault: &Fault, cause: Cause, why: Option<&str>) {
    let address = match fault.address.0 {
        address @ ..=ADDRESS_MASK if cause != Cause::Hole => sign_extend(address),
        in_the_hole => in_the_hole,
    };
    if let Some(why) = why {
        let access = match fault.access {
            Access::Read => "read",
            Access::Write => "write",
            Access::Execute => "fetch",
        };
        let by = &fault.origin;
        match cause {
            Cause::Trap => journal::say(format_args!("trap in job {job} by {by}: {why}")),
            _ => journal::say(format_args!(
                "VM fault in job {job}: {access} at {address:#x} by {by}: {why}"
            )),
        }
    }
    journal.record(|| Event::Fault {
        job,
        address,
        write: fault.access == Access::Write,
        cause,
        culprit: fault.culprit.clone(),
    });
}

/// What INFO_GPUVM_FAULT gives from now on.
pub fn info(fault: &Fault, cause: Cause) -> InfoFault {
    InfoFault {
        addr: fault.address.0 & ADDRESS_MASK & !(PAGE - 1),
        status: fault.status(cause == Cause::Permission, VMID),
        vmhub: VMHUB_TYPE_GFX,
    }
}
