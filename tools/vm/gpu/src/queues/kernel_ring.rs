//! The kernel's PM4 rings: its compute rings, the KIQ and KFD's HIQ.
//!
//! They may do what no IB or user queue can: reach any register, name an IB's VMID, and command the
//! scheduler. Those packets are handled here, and all others by the simulator's command processor.

use rescl_sim_gpu::engines::pm4::{
    Hang, Memory, Processor, Submission, Switches, Test, address, join, only,
};
use rescl_sim_gpu::hazards::{Leftovers, Span};

use super::client::Client;
use super::queue::Queue;
use super::scheduler;
use crate::memory::VMIDS;

const WRITE_DATA: u8 = 0x37;
const WAIT_REG_MEM: u8 = 0x3c;
const INDIRECT_BUFFER: u8 = 0x3f;
const COPY_DATA: u8 = 0x40;
const RELEASE_MEM: u8 = 0x49;
const ACQUIRE_MEM: u8 = 0x58;
const SET_CONFIG_REG: u8 = 0x68;
const SET_UCONFIG_REG: u8 = 0x79;

/// Where the registers of those last two start.
const CONFIG_REGISTERS: u32 = 0x2000;
const UCONFIG_REGISTERS: u32 = 0xc000;

/// Takes a packet from the front of `words`, which is not empty. Gives its opcode, and all its dwords.
pub fn take_packet<'a>(words: &mut &'a [u32]) -> Result<(u8, &'a [u32]), String> {
    let header = words[0];
    if header >> 30 != 3 {
        return Err(format!("{header:#010x} is not a type-3 packet header"));
    }
    // The largest count stands for a packet with no body.
    let dwords = 1 + (((header >> 16) + 1) & 0x3fff) as usize;
    let packet = words
        .split_off(..dwords)
        .ok_or("a packet runs past the end")?;
    Ok(((header >> 8) as u8, packet))
}

/// Waits until a register passes a test, for PM4 and for SDMA.
pub fn wait_for_register(client: &Client<'_>, register: u32, test: &Test) -> Result<(), Hang> {
    client.poll(Span::word(0, false), || match client.halted() {
        true => Some(Err(Hang::Stuck("a wait for a register"))),
        false => test.holds(client.gpu.read(register)).then_some(Ok(())),
    })
}

pub fn serve(queue: &Queue) {
    let clients: [_; VMIDS] = std::array::from_fn(|vmid| Client::in_vm(queue, vmid));
    let mut ring = KernelRing {
        clients: &clients,
        own: Processor::for_user_queue(&queue.gpu.engine, &clients[0]),
        job: None,
        is_synced: false,
    };
    queue.serve(|read, written| {
        let words = queue.layout.ring.fetch_pm4(&clients[0], read, written);
        let words = words.map_err(Hang::Violation)?.unwrap_or_default();
        let mut rest = &words[..];
        while !rest.is_empty() {
            let (opcode, packet) = take_packet(&mut rest).map_err(Hang::Violation)?;
            ring.run(opcode, packet)?;
        }
        Ok(written)
    });
}

struct KernelRing<'a> {
    /// By VMID.
    clients: &'a [Client<'a>; VMIDS],
    /// Runs the ring's ordinary packets. They are the kernel's, so no hazard is checked.
    own: Processor<'a, Client<'a>>,
    /// Runs the IBs that come between two fences.
    job: Option<Processor<'a, Client<'a>>>,
    /// Whether the kernel has invalidated the caches since the last job's IBs.
    is_synced: bool,
}

impl KernelRing<'_> {
    fn run(&mut self, opcode: u8, packet: &[u32]) -> Result<(), Hang> {
        let (client, gpu) = (&self.clients[0], self.clients[0].gpu);
        if client.halted() {
            return Err(Hang::Stuck("a packet of the kernel's"));
        }
        match (opcode, &packet[1..]) {
            (SET_CONFIG_REG, &[offset, value]) => gpu.write(CONFIG_REGISTERS + offset, value),
            (SET_UCONFIG_REG, &[offset, value]) => gpu.write(UCONFIG_REGISTERS + offset, value),
            // In these three, a selection of 0 means a register.
            (WRITE_DATA, &[control, register, _, value]) if control >> 8 & 0xf == 0 => {
                gpu.write(register, value)
            }
            (COPY_DATA, &[control, register, _, low, high]) if control & 0xf == 0 => {
                let to = address(join(low, high), 4).map_err(Hang::Violation)?;
                Memory::new(client, "COPY_DATA").store(to, gpu.read(register).into(), false);
            }
            (WAIT_REG_MEM, &[control, first, second, reference, mask, _])
                if control >> 4 & 3 == 0 =>
            {
                // This operation writes one register, and then waits for some bits of another.
                let (register, reference) = match control >> 6 & 3 {
                    0 => (first, reference),
                    1 => {
                        gpu.write(first, reference);
                        (second, mask)
                    }
                    other => {
                        return Err(Hang::Violation(format!(
                            "WAIT_REG_MEM: unsupported OPERATION {other}"
                        )));
                    }
                };
                let test = Test::new(control & 7, reference, mask).map_err(Hang::Violation)?;
                wait_for_register(client, register, &test)?;
            }
            (INDIRECT_BUFFER, &[low, high, control]) => self.call(join(low, high), control)?,
            (_, body) => match scheduler::command(client, opcode, body) {
                Some(outcome) => outcome.map_err(Hang::Violation)?,
                None => self.run_ordinary(opcode, packet)?,
            },
        }
        Ok(())
    }

    fn run_ordinary(&mut self, opcode: u8, packet: &[u32]) -> Result<(), Hang> {
        match opcode {
            ACQUIRE_MEM => self.is_synced = true,
            RELEASE_MEM => self.job = None,
            _ => {}
        }
        let mut switches = Switches::default();
        switches.no_hazards = true;
        self.own.run_ring(packet, &switches)?;
        self.own.complete_releases();
        Ok(())
    }

    /// (gfx_v9_0_ring_emit_ib_compute)
    fn call(&mut self, start: u64, control: u32) -> Result<(), Hang> {
        const DWORDS: u32 = 0xf_ffff;
        const VALID: u32 = 1 << 23;
        const VMID_SHIFT: u32 = 24;
        only(
            "INDIRECT_BUFFER",
            control,
            DWORDS | VALID | 0xf << VMID_SHIFT,
        )
        .map_err(Hang::Violation)?;
        let (vmid, bytes) = ((control >> VMID_SHIFT) as usize, 4 * (control & DWORDS));
        // The kernel's own IBs are not padded.
        if vmid == 0 {
            return self.own.run(start, bytes);
        }
        let client = &self.clients[vmid];
        let new = || {
            Processor::new(
                &client.gpu.engine,
                client,
                &client.gpu.control.switches,
                Leftovers::default(),
            )
        };
        let job = self.job.get_or_insert_with(new);
        if std::mem::take(&mut self.is_synced) {
            job.sync_memory();
        }
        job.run(start, bytes)
    }
}
