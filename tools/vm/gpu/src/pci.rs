//! The PCI function: its configuration space and BARs, served to QEMU over vfio-user.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

use rescl_sim_config::GpuConfig;
use rescl_sim_gpu::lock;
use vfio_bindings::bindings::vfio::*;
use vfio_user::{
    DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion, SparseArea,
};

use crate::gpu::Gpu;
use crate::identity::{Image, video_bios};
use crate::memory::Place;
use crate::registers;

pub const VENDOR: u16 = 0x1002;

const VRAM: u32 = VFIO_PCI_BAR0_REGION_INDEX;
const DOORBELLS: u32 = VFIO_PCI_BAR2_REGION_INDEX;
const REGISTERS: u32 = VFIO_PCI_BAR5_REGION_INDEX;
const ROM: u32 = VFIO_PCI_ROM_REGION_INDEX;
const CONFIG: u32 = VFIO_PCI_CONFIG_REGION_INDEX;

const DOORBELL_BYTES: u64 = 2 << 20;
const SMALL_BAR_BYTES: u64 = 256 << 20;
const CONFIG_BYTES: usize = 256;

/// Where the capabilities are.
const MSI: usize = 0x50;
const EXPRESS: usize = 0x64;

fn region_bytes(config: &GpuConfig, region: u32) -> u64 {
    let vram = (config.vram_mib << 20).next_power_of_two();
    match region {
        VRAM if config.small_bar => vram.min(SMALL_BAR_BYTES),
        VRAM => vram,
        DOORBELLS => DOORBELL_BYTES,
        REGISTERS => registers::BYTES,
        ROM => video_bios::BYTES as u64,
        CONFIG => CONFIG_BYTES as u64,
        _ => 0,
    }
}

/// The configuration space, and the mask of its writable bits. QEMU keeps the BARs' addresses and the
/// MSI's registers itself.
fn configuration(config: &GpuConfig) -> [Image; 2] {
    const OTHER_DISPLAY: u16 = 0x0380;
    const WIDE_AND_PREFETCHABLE: u32 = 0xc;
    const ATOMIC_REQUESTER: u16 = 1 << 6;
    let (model, mut space) = (config.model, Image::zeroed(CONFIG_BYTES));
    let mut writable = space.clone();
    space
        .word(0, VENDOR)
        .word(2, model.pci_device)
        .word(6, 0x10);
    space
        .bytes(8, &[model.pci_revision])
        .word(0xa, OTHER_DISPLAY);
    space
        .dword(0x10, WIDE_AND_PREFETCHABLE)
        .dword(0x18, WIDE_AND_PREFETCHABLE);
    space.word(0x2c, VENDOR).bytes(0x34, &[MSI as u8]);
    writable
        .word(4, 0x0546)
        .dword(0x30, !(video_bios::BYTES as u32 - 1) | 1);

    // One vector, with a 64-bit address.
    space.bytes(MSI, &[0x05, EXPRESS as u8]).word(MSI + 2, 0x80);
    // An endpoint, with its link's speed and width.
    let link = 16 << 4 | model.pcie_generation as u16;
    space.bytes(EXPRESS, &[0x10, 0]).word(EXPRESS + 2, 2);
    space.word(EXPRESS + 0xc, link).word(EXPRESS + 0x12, link);
    writable.word(EXPRESS + 8, 0x7fff);
    // With no root port to ask, Linux goes by this bit (pci_enable_atomic_ops_to_root).
    if config.pcie_atomics {
        space.word(EXPRESS + 0x28, ATOMIC_REQUESTER);
    }
    [space, writable]
}

/// Returns when QEMU has gone.
pub fn serve(gpu: &'static Gpu, socket: &Path) -> Result<(), Box<dyn Error>> {
    let region = |index| {
        let size = region_bytes(&gpu.config, index);
        let flags = match index {
            _ if size == 0 => 0,
            ROM => VFIO_REGION_INFO_FLAG_READ,
            VRAM => {
                VFIO_REGION_INFO_FLAG_READ
                    | VFIO_REGION_INFO_FLAG_WRITE
                    | VFIO_REGION_INFO_FLAG_MMAP
            }
            _ => VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE,
        };
        let area = vfio_region_sparse_mmap_area {
            offset: 0,
            size: size.min(gpu.config.vram_mib << 20),
        };
        let argsz = size_of::<vfio_region_info>() as u32;
        ServerRegion {
            region_info: vfio_region_info {
                argsz,
                flags,
                index,
                size,
                ..Default::default()
            },
            sparse_areas: Vec::from_iter((index == VRAM).then_some(SparseArea { area })),
            mmap_fd: (index == VRAM).then(|| gpu.memory.vram_file.as_raw_fd()),
        }
    };
    let irq = |index| IrqInfo {
        index,
        flags: VFIO_IRQ_INFO_EVENTFD,
        count: (index == VFIO_PCI_MSI_IRQ_INDEX).into(),
    };
    let irqs = (0..VFIO_PCI_NUM_IRQS).map(irq).collect();
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(region).collect();
    let server = Server::new(socket, false, irqs, regions)
        .map_err(|error| format!("{}: {error}", socket.display()))?;
    println!("listening on {}", socket.display());
    let [space, writable] = configuration(&gpu.config);
    let rom = video_bios::image(gpu.config.model);
    match server.run(&mut Function {
        gpu,
        space,
        writable,
        rom,
    }) {
        // QEMU is usually killed, and may leave a message unread or half written.
        Ok(()) | Err(vfio_user::Error::ReceiveWithFd(_) | vfio_user::Error::StreamWrite(_)) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

struct Function {
    gpu: &'static Gpu,
    space: Image,
    writable: Image,
    rom: Image,
}

impl Function {
    fn check(&self, region: u32, offset: u64, len: usize) -> io::Result<()> {
        let end = offset.checked_add(len as u64);
        let is_inside = end.is_some_and(|end| end <= region_bytes(&self.gpu.config, region));
        let is_whole = matches!(len, 4 | 8) && offset.is_multiple_of(4);
        if is_inside && (is_whole || !matches!(region, DOORBELLS | REGISTERS)) {
            return Ok(());
        }
        (self.gpu.journal).violation(format_args!(
            "the CPU's access of {len} bytes at {offset:#x} of PCI region {region} is not modelled"
        ));
        Err(ErrorKind::InvalidInput.into())
    }

    /// QEMU maps VRAM, and comes here only for a BAR that is larger, or that it has paused.
    fn vram(&self, offset: u64, len: usize) -> Option<*mut u8> {
        let host = self.gpu.memory.locate(Place::Vram(offset), len as u64);
        host.map(std::ptr::NonNull::as_ptr)
    }
}

impl ServerBackend for Function {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.check(region, offset, data.len())?;
        let range = offset as usize..offset as usize + data.len();
        match region {
            CONFIG => data.copy_from_slice(&self.space.0[range]),
            ROM => data.copy_from_slice(&self.rom.0[range]),
            REGISTERS => {
                for (register, word) in (offset as u32 / 4..).zip(data.as_chunks_mut().0) {
                    *word = self.gpu.read(register).to_le_bytes();
                }
            }
            VRAM if let Some(host) = self.vram(offset, data.len()) => {
                // SAFETY: all of the range is in VRAM.
                unsafe { host.copy_to(data.as_mut_ptr(), data.len()) }
            }
            _ => data.fill(0),
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.check(region, offset, data.len())?;
        match region {
            CONFIG => {
                for (at, byte) in (offset as usize..).zip(data) {
                    let mask = self.writable.0[at];
                    self.space.0[at] = self.space.0[at] & !mask | byte & mask;
                }
            }
            REGISTERS => {
                for (register, word) in (offset as u32 / 4..).zip(data.as_chunks().0) {
                    self.gpu.write(register, u32::from_le_bytes(*word));
                }
            }
            DOORBELLS => {
                let mut value = [0; 8];
                value[..data.len()].copy_from_slice(data);
                (self.gpu).ring_doorbell(offset as u32 / 4, u64::from_le_bytes(value));
            }
            VRAM if let Some(host) = self.vram(offset, data.len()) => {
                // SAFETY: all of the range is in VRAM.
                unsafe { host.copy_from(data.as_ptr(), data.len()) }
            }
            _ => {}
        }
        Ok(())
    }

    /// What comes without a file is a ROM or a BAR, which the GPU has no need to reach.
    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        match file.filter(|_| flags.contains(DmaMapFlags::READ_WRITE)) {
            Some(file) => self.gpu.memory.add_ram(address, &file, offset, size),
            None => Ok(()),
        }
    }

    fn dma_unmap(&mut self, _: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        self.gpu
            .memory
            .remove_ram(address..address.saturating_add(size));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        _: u32,
        _: u32,
        mut files: Vec<File>,
    ) -> io::Result<()> {
        if index == VFIO_PCI_MSI_IRQ_INDEX {
            *lock(&self.gpu.interrupts.signal) = files.pop();
        }
        Ok(())
    }
}
