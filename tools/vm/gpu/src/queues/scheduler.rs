//! The firmware that puts queues on the GPU and takes them off. The kernel commands it through the KIQ
//! for its own rings, and KFD through the HIQ, with a runlist (kfd_pm4_headers_ai.h).

use std::sync::atomic::Ordering;

use rescl_sim_gpu::engines::pm4::{ADDRESS_MASK, Memory, address, join};
use rescl_sim_shader::{Access, GpuAddress};

use super::client::Client;
use super::kernel_ring::take_packet;
use super::layout::*;
use super::queue::Queue;
use crate::memory::VMIDS;
use crate::registers::{CP_HQD_ACTIVE, SDMA};

const INVALIDATE_TLBS: u8 = 0x98;
const SET_RESOURCES: u8 = 0xa0;
const MAP_PROCESS: u8 = 0xa1;
const MAP_QUEUES: u8 = 0xa2;
const UNMAP_QUEUES: u8 = 0xa3;
const QUERY_STATUS: u8 = 0xa4;
const RUN_LIST: u8 = 0xa5;

type Result<T> = std::result::Result<T, String>;

/// `None` if the packet is not for the scheduler.
pub fn command(ring: &Client<'_>, opcode: u8, body: &[u32]) -> Option<Result<()>> {
    let scheduler = Scheduler(ring);
    Some(match (opcode, body) {
        (SET_RESOURCES, &[control, ..]) => {
            const FOR_HIQ: u32 = 1;
            if control >> 29 == FOR_HIQ {
                (ring.gpu.queues.vmids).store(control & 0xffff, Ordering::SeqCst);
            }
            Ok(())
        }
        (INVALIDATE_TLBS, &[control]) => {
            let (gpu, pasid, hubs) = (ring.gpu, control >> 5 & 0xffff, 1 + (control >> 4 & 1));
            for hub in &gpu.hubs[..hubs as usize] {
                hub.invalidate(gpu, |vmid| vmid != 0 && hub.pasid(gpu, vmid) == pasid);
            }
            Ok(())
        }
        (MAP_QUEUES, &[control, _, low, high, _, _]) => {
            scheduler.map_ring(control, join(low, high))
        }
        (UNMAP_QUEUES, &[control, which, ..]) => scheduler.unmap(control, which),
        (QUERY_STATUS, &[control, _, low, high, data_low, data_high]) => {
            scheduler.write_fence(control, join(low, high), join(data_low, data_high))
        }
        (RUN_LIST, &[low, high, control]) => {
            scheduler.run_list(join(low, high), control & 0xf_ffff)
        }
        _ => return None,
    })
}

struct Scheduler<'a>(&'a Client<'a>);

impl Scheduler<'_> {
    fn memory(&self) -> Memory<'_, Client<'_>> {
        Memory::new(self.0, "the scheduler")
    }

    fn read(&self, what: &str, start: u64, dwords: u32) -> Result<Vec<u32>> {
        let words = self
            .memory()
            .words(address(start, 4)?, dwords, Access::Read);
        words.ok_or_else(|| format!("{what} at {start:#x} is not mapped"))
    }

    fn compute_layout(&self, slot: Slot, descriptor: u64) -> Result<Layout> {
        let mqd = self.read("the MQD", descriptor, COMPUTE_MQD_DWORDS)?;
        let read = |register| mqd[compute_mqd_index(register) as usize];
        Ok(Layout::of_compute(slot, Some(descriptor), read))
    }

    /// Starts one of the kernel's rings, in the slot that the packet names.
    fn map_ring(&self, control: u32, descriptor: u64) -> Result<()> {
        let slot = Slot::compute(
            1 + (control >> 18 & 1),
            control >> 16 & 3,
            control >> 13 & 7,
        );
        match self.compute_layout(slot, descriptor)? {
            layout if layout.is_users => {
                return Err("MAP_QUEUES of a user queue outside a runlist is not modelled".into());
            }
            layout => self.0.gpu.start(layout, 0),
        }
        Ok(())
    }

    fn unmap(&self, control: u32, which: u32) -> Result<()> {
        const PREEMPT: u32 = 0;
        const RESET: u32 = 1;
        let gpu = self.0.gpu;
        let is_running = |queue: &Queue| queue.layout.is_users && queue.is_mapped();
        let is_chosen = |queue: &Queue| match control >> 4 & 3 {
            0 => queue.layout.doorbell == which >> 2,
            1 => is_running(queue) && gpu.hubs[0].pasid(gpu, queue.vmid()) == which & 0xffff,
            // No queue is static.
            _ => is_running(queue),
        };
        match control & 3 {
            PREEMPT => {
                gpu.queues
                    .select(is_chosen)
                    .iter()
                    .for_each(|queue| queue.unmap());
                gpu.gate.close_for(|| ());
            }
            RESET => gpu.remove(is_chosen),
            other => return Err(format!("UNMAP_QUEUES: unsupported ACTION {other}")),
        }
        Ok(())
    }

    fn write_fence(&self, control: u32, to: u64, value: u64) -> Result<()> {
        const FENCE_ONLY: u32 = 2 << 30;
        if control != FENCE_ONLY {
            return Err(format!(
                "QUERY_STATUS: unsupported control word {control:#x}"
            ));
        }
        self.memory().store(address(to, 8)?, value, true);
        Ok(())
    }

    /// Each process is followed by its queues.
    fn run_list(&self, start: u64, dwords: u32) -> Result<()> {
        let words = self.read("the runlist", start, dwords)?;
        let (mut rest, mut packets) = (&words[..], Vec::new());
        while !rest.is_empty() {
            packets.push(take_packet(&mut rest)?);
        }
        let processes = packets.iter().filter(|(opcode, _)| *opcode == MAP_PROCESS);
        let pasids: Vec<_> = processes
            .filter_map(|(_, packet)| Some(packet.get(1)? & 0xffff))
            .collect();
        let mut vmid = None;
        for (opcode, packet) in packets {
            match (opcode, &packet[1..], vmid) {
                (MAP_PROCESS, body, _) if body.len() == 20 => {
                    vmid = Some(self.map_process(body, &pasids)?)
                }
                (MAP_QUEUES, &[control, _, low, high, write_low, write_high], Some(vmid)) => {
                    self.map_queue(control, join(low, high), join(write_low, write_high), vmid)?;
                }
                // A list with more queues than slots calls itself, so that they take turns.
                (RUN_LIST, &[low, high, _], _) if join(low, high) == start => {}
                _ => {
                    return Err(format!(
                        "the runlist has an unknown packet, {:#010x}",
                        packet[0]
                    ));
                }
            }
        }
        Ok(())
    }

    /// Gives the process a VMID, which is its last one if no other process of the list has taken that.
    fn map_process(&self, body: &[u32], listed: &[u32]) -> Result<usize> {
        let (gpu, pasid) = (self.0.gpu, body[0] & 0xffff);
        let owner = |vmid: &usize| gpu.hubs[0].pasid(gpu, *vmid);
        let allowed = gpu.queues.vmids.load(Ordering::SeqCst);
        let vmids = || (0..VMIDS).filter(|vmid| allowed >> vmid & 1 != 0);
        let vmid = (vmids().find(|vmid| owner(vmid) == pasid))
            .or_else(|| vmids().find(|vmid| !listed.contains(&owner(vmid))))
            .ok_or("a runlist with more processes than VMIDs is not modelled")?;
        for hub in &gpu.hubs {
            hub.assign(gpu, vmid, pasid, join(body[1], body[2]));
        }
        gpu.apertures[vmid].store(body[3], Ordering::SeqCst);
        gpu.shader_configs[vmid].store(body[4], Ordering::SeqCst);
        gpu.queues.trap_memory[vmid].store(join(body[7], body[8]) << 8, Ordering::SeqCst);
        Ok(vmid)
    }

    /// Hardware saves a queue's state in its MQD, which KFD clears for a new queue. Here the state stays
    /// with the queue's thread, and the MQD gets a mark.
    fn map_queue(
        &self,
        control: u32,
        descriptor: u64,
        write_pointer: u64,
        vmid: usize,
    ) -> Result<()> {
        let copy_engine = match (control >> 2 & 3, control as usize >> 26 & 7) {
            (0, 0) => None,
            (0, engine @ 2..=3) => Some(engine - 2),
            (1, engine) if engine < SDMA.len() => Some(engine),
            _ => return Err(format!("MAP_QUEUES: {control:#x} names no engine")),
        };
        let (layout, mark) = match copy_engine {
            None => (
                self.compute_layout(Slot::USERS, descriptor)?,
                compute_mqd_index(CP_HQD_ACTIVE),
            ),
            Some(engine) => {
                let mqd = self.read("the MQD", descriptor, COPY_MQD_DWORDS)?;
                (
                    Layout::of_copy_queue(engine, descriptor, &mqd, write_pointer),
                    COPY_MQD_DOORBELL,
                )
            }
        };
        let (gpu, mark) = (
            self.0.gpu,
            GpuAddress((descriptor & ADDRESS_MASK) + 4 * u64::from(mark)),
        );
        if self.memory().load(mark, false) == Some(0) {
            self.memory().store(mark, 1, false);
            gpu.start(layout, vmid);
            return Ok(());
        }
        // One that was reset is not among them, and stays dead.
        for queue in gpu
            .queues
            .select(|queue| queue.layout.descriptor == layout.descriptor)
        {
            if queue.layout != layout && !queue.has_ended() {
                (gpu.journal)
                    .violation(format_args!("{layout}: changing its ring is not modelled"));
                queue.end();
            }
            queue.map(vmid);
        }
        Ok(())
    }
}
