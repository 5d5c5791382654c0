//! What becomes of a wave that cannot go on: the end of its grid, or the trap handler.
//!
//! The kernel's first-level handler is not run. This does what it would
//! (cwsr_trap_handler_gfx{9,10,12}.asm, up to L_EXIT_TRAP).

use crate::exec::{Located, Trap};
use crate::inst::sreg;
use crate::launch::{GroupShape, Launch};
use crate::tlb::truncate;
use crate::wave::Wave;
use crate::{Access, Exception, Fault, GpuAddress, Stop, TrapHandler, Traps};
use std::sync::Once;

/// The exceptions of one dispatch.
pub struct Exceptions<'a> {
    traps: Option<Traps<'a>>,
    launch: &'a Launch,
    /// For each kind. Other waves wait here, so no handler runs before the report.
    reported: [Once; 3],
}

impl<'a> Exceptions<'a> {
    pub fn new(traps: Option<Traps<'a>>, launch: &'a Launch) -> Self {
        Self {
            traps,
            launch,
            reported: [const { Once::new() }; 3],
        }
    }

    /// Gives the exception if the wave is now in the handler, and `None` if it just goes on.
    #[cold]
    pub fn raise(
        &self,
        located: Located,
        wave: &mut Wave,
        shape: &GroupShape,
        first_item: usize,
    ) -> Result<Option<Exception>, Stop> {
        let pc = GpuAddress(truncate(located.pc));
        let work_item = |lane| shape.work_item((first_item + lane) as u32);
        let violation = |lane, reason: &str| {
            let name = Some(located.name).filter(|name| !name.is_empty());
            let (name, item) = (name.unwrap_or("instruction"), work_item(lane));
            Stop::Violation(format!("{name} at pc {pc}, {item}: {reason}"))
        };
        let fault = |address, access, lane| Fault {
            address,
            access,
            pc,
            work_item: work_item(lane),
        };
        // kfdtest's Dispatch.cpp sets PRIV to keep hardware from trapping.
        let handler = (self.traps.and_then(|traps| traps.handler))
            .filter(|_| !wave.in_handler && !self.launch.privileged);

        let (exception, fault, handler) = match *located.trap {
            Trap::Violation { ref reason, lane } => return Err(violation(lane, reason)),
            Trap::Software(id) => {
                let ids = 1..1 << self.launch.target.isa.traits().trap_id.len();
                let refuse = |why| Err(violation(0, &format!("trap {id} {why}")));
                match handler {
                    _ if self.traps.is_none() => return refuse("with no trap handler"),
                    _ if wave.in_handler => return refuse("in the trap handler is not modelled"),
                    _ if !ids.contains(&id) => return refuse("has a reserved id"),
                    // L_TRAP_CASE, and LLVM's FeaturePrivEnabledTrap2NopBug.
                    None => return Ok(None),
                    Some(handler) => (Exception::Trap(id), fault(pc, Access::Execute, 0), handler),
                }
            }
            // Only vector accesses are checked against the hole (kfd_flat_memory.c).
            Trap::Fault {
                address,
                access,
                lane,
                in_hole: true,
            } if located.vector && self.traps.is_some() => {
                let fault = fault(address, access, lane);
                let Some(handler) = handler else {
                    self.report(Exception::MemoryViolation, &fault);
                    return Err(violation(lane, self.why_unhandled(wave)));
                };
                (Exception::MemoryViolation, fault, handler)
            }
            // ROCr's handlers expect XNACK_ERROR. A failed fetch stays in the first level (L_HALTED).
            Trap::Fault {
                address,
                access,
                lane,
                ..
            } => {
                let fault = fault(address, access, lane);
                let handler = handler.filter(|_| access != Access::Execute);
                (
                    Exception::PageFault,
                    fault,
                    handler.ok_or(Stop::Fault(fault))?,
                )
            }
        };
        self.report(exception, &fault);
        match exception {
            Exception::Trap(id) => self.enter(handler, wave, located.pc, id),
            // The saved pc is of no use in finding the access (ISA, "Memory Violations").
            _ => self.enter(handler, wave, located.next, 0),
        }
        Ok(Some(exception))
    }

    fn why_unhandled(&self, wave: &Wave) -> &'static str {
        if wave.in_handler {
            "a memory violation in the trap handler: the wave may hang"
        } else if self.launch.privileged {
            "a memory violation with COMPUTE_PGM_RSRC1.PRIV, which keeps the trap handler from \
             running: the wave may hang, or go on as if nothing had happened"
        } else {
            "a memory violation, and SET_TRAP_HANDLER gave no handler: the wave would hang"
        }
    }

    fn report(&self, exception: Exception, fault: &Fault) {
        let kind = match exception {
            Exception::PageFault => 0,
            Exception::MemoryViolation => 1,
            Exception::Trap(_) => 2,
        };
        if let Some(traps) = self.traps {
            self.reported[kind].call_once(|| (traps.report)(exception, fault));
        }
    }

    fn enter(&self, handler: TrapHandler, wave: &mut Wave, pc: u64, id: u16) {
        let id = u64::from(id) << self.launch.target.isa.traits().trap_id.start;
        for (register, value) in [
            (sreg::TTMP, id | truncate(pc)),
            (sreg::TTMP + 2, handler.code),
            (sreg::TTMP + 14, handler.memory),
            // From the test of the handler's address.
            (sreg::SCC, 1),
        ] {
            wave.sgprs.write(register, value, true);
        }
        (wave.pc, wave.in_handler) = (handler.code, true);
    }
}
