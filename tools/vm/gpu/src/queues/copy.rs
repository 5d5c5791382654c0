//! SDMA's queues. The kernel's rings have four packets that the simulator's copy engine lacks, for
//! IBs, registers and page tables (vega10_sdma_pkt_open.h).

use rescl_sim_gpu::engines::pm4::{Hang, Memory, Submission, Test, address, join};
use rescl_sim_gpu::engines::sdma;
use rescl_sim_shader::{Access, AddressSpace};
use zerocopy::IntoBytes;

use super::client::Client;
use super::kernel_ring::wait_for_register;
use super::queue::Queue;

/// Headers, less the fields that may vary.
const INDIRECT: u32 = 4;
const POLL_REGISTER: u32 = 8;
const PTEPDE: u32 = 12;
const SRBM_WRITE: u32 = 14 | 0xf << 28;

const INDIRECT_VMID: u32 = 0xf << 16;
const POLL_FUNCTION: u32 = 7 << 28;
const POLL_FLUSHES_HDP: u32 = 1 << 26;

/// Who wrote the packets.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    User,
    KernelIb,
    KernelRing,
}

pub fn serve(queue: &Queue) {
    let (client, ring) = (Client::of(queue), queue.layout.ring);
    let level = if queue.layout.is_users {
        Level::User
    } else {
        Level::KernelRing
    };
    queue.serve(|read, written| {
        let words = ring
            .fetch_sdma(&client, read, written)
            .map_err(Hang::Violation)?;
        run(&client, &words.unwrap_or_default(), level)?;
        ring.report_read(&client, written);
        Ok(written)
    });
}

fn run(client: &Client<'_>, mut words: &[u32], level: Level) -> Result<(), Hang> {
    while !words.is_empty() {
        if client.halted() {
            return Err(Hang::Stuck("an SDMA packet"));
        }
        match run_privileged(client, words, level)? {
            Some(dwords) => words = &words[dwords..],
            None => sdma::run_packet(
                &client.gpu.engine,
                client,
                &mut words,
                &client.gpu.control.switches,
            )?,
        }
    }
    Ok(())
}

/// Gives the packet's dwords, or `None` if it is an ordinary one.
fn run_privileged(client: &Client<'_>, words: &[u32], level: Level) -> Result<Option<usize>, Hang> {
    let violation = |text| Hang::Violation(format!("SDMA: {text}"));
    let in_ring = level == Level::KernelRing;
    Ok(Some(match *words {
        [
            PTEPDE,
            low,
            high,
            flags_low,
            flags_high,
            first_low,
            first_high,
            step,
            0,
            last @ ..0x8_0000,
            ..,
        ] if level != Level::User => {
            let (flags, first) = (join(flags_low, flags_high), join(first_low, first_high));
            let entry = |nth| flags | first.wrapping_add(nth * u64::from(step));
            let entries: Vec<u64> = (0..=last.into()).map(entry).collect();
            let to = address(join(low, high), 8).map_err(violation)?;
            Memory::new(client, "PTEPDE").write(to, entries.as_bytes());
            10
        }
        [SRBM_WRITE, register, value, ..] if in_ring => {
            client.gpu.write(register, value);
            3
        }
        // These registers' offsets are in bytes.
        [header, polled, request, reference, mask, _, ..]
            if in_ring && header & !(POLL_FUNCTION | POLL_FLUSHES_HDP) == POLL_REGISTER =>
        {
            if header & POLL_FLUSHES_HDP != 0 {
                client.gpu.write(request / 4, reference);
            }
            let test = Test::new(header >> 28, reference, mask).map_err(violation)?;
            wait_for_register(client, polled / 4, &test)?;
            6
        }
        [header, low, high, dwords @ ..0x10_0000, _, _, ..]
            if in_ring && header & !INDIRECT_VMID == INDIRECT =>
        {
            client.pause();
            std::thread::sleep(client.gpu.control.sdma_delay);
            let vmid = header as usize >> 16;
            let inner = Client::in_vm(client.queue, vmid);
            let start = address(join(low, high), 32).map_err(violation)?;
            let ib = Memory::new(&inner, "the fetch of an IB").words(start, dwords, Access::Read);
            let level = if vmid == 0 {
                Level::KernelIb
            } else {
                Level::User
            };
            match run(&inner, &ib.unwrap_or_default(), level) {
                // A fault ends the IB, and the fence still follows.
                Err(Hang::Stuck(_)) if !client.halted() => {}
                outcome => outcome?,
            }
            6
        }
        _ => return Ok(None),
    }))
}
