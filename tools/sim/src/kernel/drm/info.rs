//! The INFO ioctl, which describes the GPU, its heaps and the last page fault (amdgpu_info_ioctl).

use std::mem::offset_of;
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use rescl_sim_config::IpVersion;
use zerocopy::IntoBytes;

use super::cs::MAX_IBS;
use super::ctx::entity_count;
use super::uapi::*;
use crate::engines::pm4::IB_ALIGNMENT;
use crate::kernel::device::Heap;
use crate::kernel::mm::vm;
use crate::kernel::{File, PAGE, Result, require, user};
use crate::lock;

/// AMDGPU_VM_RESERVED_VRAM.
const RESERVED_VRAM: u64 = 8 << 20;

/// The dword offset at which userspace reads GB_ADDR_CONFIG on every chip (soc15_read_register).
const GB_ADDR_CONFIG: u32 = 0x263e;

impl File {
    pub fn info(&self, request: Info) -> Result<()> {
        let (out, room) = (request.return_pointer, request.return_size as usize);
        require(out != 0 && room != 0, Errno::EINVAL)?;
        let reply = |bytes: &[u8]| user::write_bytes(out, &bytes[..bytes.len().min(room)]);
        let device = self.device;
        let vram = heap_info(&device.vram, RESERVED_VRAM);
        let hidden = device.vram.size - device.visible_vram.size;
        let mut visible = heap_info(&device.visible_vram, RESERVED_VRAM.saturating_sub(hidden));
        visible.heap_usage = match hidden {
            0 => vram.heap_usage,
            _ => visible.heap_usage.min(vram.heap_usage),
        };
        let model = device.config.model;
        let gtt = heap_info(&device.gtt, 0);
        let [first, second, third, _] = request._arguments;
        match request.query {
            INFO_ACCEL_WORKING => reply(1u32.as_bytes()),
            INFO_DEV_INFO => reply(&self.device_info().as_bytes()[..self.device_info_size()]),
            INFO_HW_IP_INFO => {
                // Linux 7.2 adds `userq_num_slots`, and padding. No user queue is offered.
                let slots = vec![0; if device.is_linux_7_2() { 8 } else { 0 }];
                reply(&[self.hw_ip_info(first, second)?.as_bytes(), &slots].concat())
            }
            INFO_HW_IP_COUNT => match first {
                HW_IP_GFX | HW_IP_COMPUTE => reply(model.xccs.as_bytes()),
                HW_IP_DMA => reply(model.sdma_engines.as_bytes()),
                _ => Err(Errno::EINVAL),
            },
            INFO_FW_VERSION => reply(self.firmware(first, second, third)?.as_bytes()),
            INFO_READ_MMR_REG => reply(&self.read_registers(first, second, third)?),
            INFO_TIMESTAMP => reply(device.engine.clock().as_bytes()),
            INFO_MEMORY => reply(
                InfoMemory {
                    vram,
                    cpu_accessible_vram: visible,
                    gtt,
                }
                .as_bytes(),
            ),
            INFO_VRAM_GTT => reply(
                InfoVramGtt {
                    vram_size: vram.usable_heap_size,
                    vram_cpu_accessible_size: visible.usable_heap_size,
                    gtt_size: gtt.usable_heap_size,
                }
                .as_bytes(),
            ),
            INFO_VRAM_USAGE => reply(vram.heap_usage.as_bytes()),
            INFO_VIS_VRAM_USAGE => reply(visible.heap_usage.as_bytes()),
            INFO_GTT_USAGE => reply(gtt.heap_usage.as_bytes()),
            INFO_NUM_BYTES_MOVED => reply(device.bytes_moved.load(Ordering::Relaxed).as_bytes()),
            INFO_NUM_VRAM_CPU_PAGE_FAULTS => reply(device.cpu_faults.get().as_bytes()),
            INFO_NUM_EVICTIONS => reply(device.evictions.get().as_bytes()),
            INFO_VRAM_LOST_COUNTER => reply((device.reset_counts().1 as u32).as_bytes()),
            // There is no video block, so no codec is valid.
            INFO_VIDEO_CAPS => match first {
                INFO_VIDEO_CAPS_DECODE | INFO_VIDEO_CAPS_ENCODE => {
                    reply(InfoVideoCaps::default().as_bytes())
                }
                _ => Err(Errno::EINVAL),
            },
            INFO_MAX_IBS if device.is_linux_6_1() => Err(Errno::EINVAL),
            INFO_MAX_IBS => reply(MAX_IBS.as_bytes()),
            INFO_GPUVM_FAULT => {
                require(device.since(55), Errno::EINVAL)?;
                let fault = {
                    let vm = &mut *lock(&self.vm);
                    let later = vm.late_fault.take().unwrap_or(vm.fault);
                    std::mem::replace(&mut vm.fault, later)
                };
                reply(fault.as_bytes())
            }
            other => (self.kernel).refuse(format_args!("INFO: unsupported query {other:#x}")),
        }
    }

    /// A block that the GPU lacks answers with zeros (amdgpu_hw_ip_info).
    fn hw_ip_info(&self, ip_type: u32, instance: u32) -> Result<InfoHwIp> {
        require(
            instance == 0 && ip_type < self.device.ip_types(),
            Errno::EINVAL,
        )?;
        let config = &self.device.config;
        let model = config.model;
        // A chip with no graphics ring still reports the block's version.
        let rings = match ip_type {
            HW_IP_COMPUTE if !config.compute_rings => 0,
            HW_IP_GFX => model.graphics.into(),
            HW_IP_DMA => model.sdma_engines.min(entity_count(ip_type)),
            _ => entity_count(ip_type),
        };
        let (version, block_minor, ib_start_alignment, ib_size_alignment) = match ip_type {
            HW_IP_GFX | HW_IP_COMPUTE => {
                (config.gc, model.gc_block_minor, IB_ALIGNMENT, IB_ALIGNMENT)
            }
            HW_IP_DMA => (model.sdma, model.sdma_block_minor, 256, 4),
            _ => return Ok(InfoHwIp::default()),
        };
        let IpVersion {
            major,
            minor,
            revision,
        } = version;
        let discovered = u32::from_be_bytes([0, major, minor, revision]);
        Ok(InfoHwIp {
            hw_ip_version_major: major.into(),
            hw_ip_version_minor: block_minor,
            capabilities_flags: 0,
            ib_start_alignment,
            ib_size_alignment,
            available_rings: (1 << rings) - 1,
            ip_discovery_version: if self.device.since(48) { discovered } else { 0 },
        })
    }

    /// (amdgpu_firmware_info)
    fn firmware(&self, kind: u32, instance: u32, index: u32) -> Result<InfoFirmware> {
        require(instance == 0, Errno::EINVAL)?;
        let (ver, feature) = match (kind, index) {
            (INFO_FW_GFX_ME | INFO_FW_GFX_PFP, _) | (INFO_FW_GFX_MEC, 0) => {
                let config = &self.device.config;
                (config.cp_firmware, config.model.cp_firmware.1)
            }
            (INFO_FW_GFX_CE | INFO_FW_VCE | INFO_FW_UVD | INFO_FW_VCN, _)
            | (INFO_FW_GFX_MEC, 1) => (0, 0),
            (INFO_FW_GFX_MEC, _) => return Err(Errno::EINVAL),
            _ => return (self.kernel).refuse(format_args!("INFO: unsupported firmware {kind:#x}")),
        };
        Ok(InfoFirmware { ver, feature })
    }

    fn read_registers(&self, first: u32, count: u32, instance: u32) -> Result<Vec<u8>> {
        // AMDGPU_GFX_MAX_SE and AMDGPU_GFX_MAX_SH_PER_SE, or 0xff for all.
        let [engine, array, ..] = instance.to_le_bytes();
        let valid = matches!((engine, array), (0..4 | 0xff, 0..2 | 0xff));
        require(valid && count <= 128, Errno::EINVAL)?;
        let mut values = Vec::new();
        for offset in (0..count).map(|index| first.wrapping_add(index)) {
            if offset != GB_ADDR_CONFIG {
                let what = format_args!("INFO: register {offset:#x} cannot be read");
                self.kernel.journal.violation(what);
                return Err(Errno::EFAULT);
            }
            values.extend(self.device.config.model.gb_addr_config.as_bytes());
        }
        Ok(values)
    }

    /// The structure has grown, and the kernel leaves the rest of a longer one as it was.
    fn device_info_size(&self) -> usize {
        match self.device.config.drm_minor {
            ..50 => offset_of!(InfoDevice, min_engine_clock),
            50..52 => offset_of!(InfoDevice, tcp_cache_size),
            52 => offset_of!(InfoDevice, shadow_alignment),
            _ => size_of::<InfoDevice>(),
        }
    }

    /// A guest always has mid-command-buffer preemption on (amdgpu_device_set_mcbp).
    fn ids_flags(&self) -> u64 {
        let config = &self.device.config;
        let flag = |holds, flag| if holds { flag } else { 0 };
        flag(config.model.apu, IDS_FLAGS_FUSION)
            | flag(config.sriov, IDS_FLAGS_PREEMPTION)
            | flag(
                !config.sriov && self.device.is_linux_7_2(),
                IDS_FLAGS_GANG_SUBMIT,
            )
            | flag(config.sriov && self.device.since(62), IDS_FLAGS_MODE_VF)
    }

    fn device_info(&self) -> InfoDevice {
        let model = self.device.config.model;
        let addresses = self.device.user_addresses();
        // Engines 4 and up use the columns that the first four leave (gfx_v9_0_get_cu_info,
        // gfx_v11_0_get_cu_info). It shows one die, though the count of CUs is of them all.
        let mut cu_bitmap = [[0; 4]; 4];
        for engine in 0..model.shader_engines {
            for array in 0..model.arrays_per_engine {
                let column = array + engine / 4 * model.arrays_per_engine;
                cu_bitmap[engine as usize % 4][column as usize] = model.cu_mask(engine, array);
            }
        }
        let mut info = InfoDevice {
            device_id: model.pci_device.into(),
            chip_rev: model.chip_revision,
            external_rev: model.external_revision,
            pci_rev: model.pci_revision.into(),
            family: model.family,
            num_shader_engines: model.shader_engines,
            num_shader_arrays_per_engine: model.arrays_per_engine,
            gpu_counter_freq: model.counter_khz,
            max_engine_clock: u64::from(model.engine_mhz) * 1000,
            max_memory_clock: u64::from(model.memory_mhz) * 1000,
            cu_active_number: model.compute_units(),
            cu_bitmap,
            // gfx11 and later have no always-on CUs.
            cu_ao_bitmap: if model.gc.major < 11 {
                cu_bitmap
            } else {
                Default::default()
            },
            ids_flags: self.ids_flags(),
            enabled_rb_pipes_mask: (1 << model.render_backends) - 1,
            num_rb_pipes: model.render_backends,
            num_hw_gfx_contexts: 8,
            virtual_address_offset: addresses.start,
            virtual_address_max: vm::HOLE.start,
            virtual_address_alignment: PAGE as u32,
            pte_fragment_size: 2 << 20,
            gart_page_size: PAGE as u32,
            vram_type: model.vram_type,
            vram_bit_width: model.vram_bit_width,
            wave_front_size: model.wave_size,
            num_shader_visible_vgprs: model.vgprs_per_simd,
            num_cu_per_sh: model.cus_per_array,
            num_tcc_blocks: model.l2_blocks,
            high_va_offset: vm::HOLE.end,
            high_va_max: vm::HOLE.end | addresses.end,
            ..InfoDevice::default()
        };
        if self.device.since(50) {
            info.min_engine_clock = info.max_engine_clock;
            info.min_memory_clock = info.max_memory_clock;
        }
        if self.device.since(51) {
            (info.pcie_gen, info.pcie_num_lanes) = (model.pcie_generation, 16);
        }
        if self.device.since(52) {
            let kib = &model.cache_kib;
            info.tcp_cache_size = kib.vector;
            info.num_sqc_per_wgp = (kib.scalar != 0).into();
            info.sqc_data_cache_size = kib.scalar;
            info.sqc_inst_cache_size = kib.instruction;
            info.gl1c_cache_size = kib.l1;
            info.gl2c_cache_size = kib.l2;
            info.mall_size = u64::from(kib.mall) << 10;
        }
        info
    }
}

fn heap_info(heap: &Heap, reserved: u64) -> InfoHeap {
    let usable = heap.size.saturating_sub(reserved);
    InfoHeap {
        total_heap_size: heap.size,
        usable_heap_size: usable,
        heap_usage: heap.usage(),
        max_allocation: usable * 3 / 4,
    }
}
