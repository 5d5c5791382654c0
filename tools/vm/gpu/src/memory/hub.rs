//! A hub translates its clients' addresses for 16 VMIDs, and reports their faults.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rescl_sim_gpu::engines::pm4::Fault;
use rescl_sim_gpu::lock;
use rescl_sim_shader::Access;

use super::page_tables::Tables;
use super::{PAGE_SHIFT, Refusal, Translation};
use crate::gpu::Gpu;
use crate::interrupts::{GFX_HUB_FAULT, Interrupt, MM_HUB_FAULT, Source};
use crate::registers::*;

pub const VMIDS: usize = 16;
const INVALIDATION_ENGINES: u32 = 18;

/// In VM_CONTEXT*_CNTL.
const ENABLE_CONTEXT: u32 = 1;
const RETRY: u32 = 1 << 7;
const FAULT_INTERRUPT: u32 = 1 << 15;
/// In SH_MEM_CONFIG.
const RETRY_DISABLE: u32 = 1 << 12;
/// In VM_L2_PROTECTION_FAULT_STATUS.
const MORE_FAULTS: u32 = 1;

pub struct Hub {
    /// Its place in [`Gpu::hubs`].
    pub index: usize,
    base: u32,
    pasids: u32,
    source: Source,
    /// By their starts. An entry stays until the kernel invalidates it, so a missing flush shows.
    tlbs: [Mutex<BTreeMap<u64, Translation>>; VMIDS],
}

impl Hub {
    pub fn graphics() -> Self {
        Self {
            index: 0,
            base: GFX_HUB,
            pasids: IH_VMID_0_LUT,
            source: GFX_HUB_FAULT,
            tlbs: Default::default(),
        }
    }

    pub fn multimedia() -> Self {
        Self {
            index: 1,
            base: MM_HUB,
            pasids: IH_VMID_0_LUT_MM,
            source: MM_HUB_FAULT,
            tlbs: Default::default(),
        }
    }

    /// Hears of each write to a register.
    pub fn written(&self, gpu: &Gpu, register: u32, value: u32) {
        let own = register.wrapping_sub(self.base);
        let engine = own.wrapping_sub(VM_INVALIDATE_ENG0_REQ);
        if engine < INVALIDATION_ENGINES {
            self.invalidate(gpu, |vmid| value >> vmid & 1 != 0);
            (gpu.registers).set(self.base + VM_INVALIDATE_ENG0_ACK + engine, value & 0xffff);
        } else if own == VM_L2_PROTECTION_FAULT_CNTL && value & 1 != 0 {
            gpu.registers
                .set(self.base + VM_L2_PROTECTION_FAULT_STATUS, 0);
        }
    }

    pub fn invalidate(&self, gpu: &Gpu, is_chosen: impl Fn(usize) -> bool) {
        let chosen = (0..VMIDS).filter(|vmid| is_chosen(*vmid));
        (gpu.gate).close_for(|| chosen.for_each(|vmid| lock(&self.tlbs[vmid]).clear()));
    }

    pub fn pasid(&self, gpu: &Gpu, vmid: usize) -> u32 {
        gpu.registers.get(self.pasids + vmid as u32) & 0xffff
    }

    /// What the scheduler's firmware does when it gives a VMID to a process.
    pub fn assign(&self, gpu: &Gpu, vmid: usize, pasid: u32, root: u64) {
        let register = self.base + VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO + 2 * vmid as u32;
        gpu.registers.set(self.pasids + vmid as u32, pasid);
        gpu.registers.set_wide(register, root);
        self.invalidate(gpu, |other| other == vmid);
    }

    fn control(&self, gpu: &Gpu, vmid: usize) -> u32 {
        (gpu.registers).get(self.base + VM_CONTEXT0_CNTL + vmid as u32)
    }

    /// Whether a refused access is tried again: XNACK.
    pub fn retries(&self, gpu: &Gpu, vmid: usize) -> bool {
        let is_disabled = gpu.shader_configs[vmid].load(Ordering::SeqCst) & RETRY_DISABLE != 0;
        self.control(gpu, vmid) & RETRY != 0 && !is_disabled
    }

    /// What is mapped at `address`, whatever it allows.
    pub fn look_up(&self, gpu: &Gpu, vmid: usize, address: u64) -> Result<Translation, Refusal> {
        let mut tlb = lock(&self.tlbs[vmid]);
        let before = tlb.range(..=address).next_back().map(|(_, entry)| *entry);
        if let Some(hit) = before.filter(|entry| entry.range().contains(&address)) {
            return Ok(hit);
        }
        let found = self.walk(gpu, vmid, address)?;
        tlb.insert(found.start, found);
        Ok(found)
    }

    /// An entry that refuses an access is dropped, so that a retry finds the kernel's new one.
    pub fn translate(
        &self,
        gpu: &Gpu,
        vmid: usize,
        address: u64,
        access: Access,
    ) -> Result<Translation, Refusal> {
        let found = self.look_up(gpu, vmid, address)?;
        if !found.allows(access) {
            lock(&self.tlbs[vmid]).remove(&found.start);
            return Err(Refusal::Forbidden);
        }
        Ok(found)
    }

    fn walk(&self, gpu: &Gpu, vmid: usize, address: u64) -> Result<Translation, Refusal> {
        let edge = |register| u64::from(gpu.registers.get(self.base + register)) << 24;
        let vram = edge(MC_VM_FB_LOCATION_BASE)..edge(MC_VM_FB_LOCATION_TOP) + (1 << 24);
        if vmid == 0 && vram.contains(&address) {
            return Ok(Translation::of_vram(vram));
        }
        let control = self.control(gpu, vmid);
        if control & ENABLE_CONTEXT == 0 {
            return Err(Refusal::Final);
        }
        let own = |register| (gpu.registers).get_wide(self.base + register + 2 * vmid as u32);
        let [first, last] = [
            VM_CONTEXT0_PAGE_TABLE_START_ADDR_LO,
            VM_CONTEXT0_PAGE_TABLE_END_ADDR_LO,
        ]
        .map(own);
        let tables = Tables {
            root: own(VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO),
            depth: control >> 1 & 3,
            block_size: control >> 3 & 0xf,
            addresses: first << PAGE_SHIFT..(last + 1) << PAGE_SHIFT,
        };
        tables.walk(address, |place| {
            Some(gpu.memory.qword(place)?.load(Ordering::SeqCst))
        })
    }

    /// Tells the kernel of a fault that is not retried. The status register keeps the first one.
    pub fn report(&self, gpu: &Gpu, vmid: usize, fault: &Fault) {
        let is_mapped = self.look_up(gpu, vmid, fault.address.0).is_ok();
        let status = fault.status(is_mapped, vmid as u32);
        let latch = |old| if old == 0 { status } else { old | MORE_FAULTS };
        (gpu.registers).update(self.base + VM_L2_PROTECTION_FAULT_STATUS, latch);
        // KFD finds the permissions that were lacking in the ring's id (event_interrupt_wq_v9).
        let ring = (status >> 4 & 0xf) << 3;
        self.interrupt(gpu, vmid, fault.address.0, fault.access, ring as u8, None);
    }

    /// Asks the kernel for a page, unless it has been asked already.
    pub fn request(&self, gpu: &Gpu, vmid: usize, address: u64, access: Access) {
        let filter = &gpu.interrupts.retries;
        if let Some(index) = filter.admit(self.pasid(gpu, vmid), address >> PAGE_SHIFT) {
            self.interrupt(gpu, vmid, address, access, 0, Some(index as u32));
        }
    }

    /// `retry` is the index in the filter. The flags are AMDGPU_GMC9_FAULT_SOURCE_DATA_*.
    fn interrupt(
        &self,
        gpu: &Gpu,
        vmid: usize,
        address: u64,
        access: Access,
        ring: u8,
        retry: Option<u32>,
    ) {
        let flags = u32::from(retry.is_some()) << 7
            | match access {
                Access::Read => 0x40,
                Access::Write => 0x20,
                Access::Execute => 0x50,
            };
        let page = address >> PAGE_SHIFT;
        let data = [
            page as u32,
            (page >> 32) as u32 & 0xf | flags,
            retry.unwrap_or(0),
        ];
        if self.control(gpu, vmid) & FAULT_INTERRUPT != 0 {
            gpu.raise(&Interrupt {
                source: self.source,
                ring,
                hub: self.index,
                vmid,
                data,
            });
        }
    }
}
