//! The device's ROM: an ATOM BIOS with the four data tables that amdgpu reads (atomfirmware.h). It has
//! no code, since the device starts as a card that has been initialised.

use rescl_sim_config::Model;

use super::Image;
use crate::pci::VENDOR;
use crate::registers::BIOS_SCRATCH_0;

pub const BYTES: usize = 4096;

/// Where the parts are.
const STRINGS: u16 = 0x80;
const ROM_HEADER: u16 = 0x100;
const PCI_DATA: u16 = 0x140;
const COMMAND_TABLES: u16 = 0x200;
const DATA_TABLES: u16 = 0x300;
const FIRST_TABLE: u16 = 0x400;
const TABLE_BYTES: u16 = 0x80;

pub fn image(model: &Model) -> Image {
    let mut rom = Image::zeroed(BYTES);
    let blocks = (BYTES / 512) as u8;
    rom.bytes(0, &[0x55, 0xaa, blocks]).word(0x18, PCI_DATA);
    // One string, which is the part number, and then the name.
    rom.bytes(0x2f, &[1]).word(0x6e, STRINGS);
    rom.bytes(STRINGS.into(), b"RESCL-VM\0\r\nA modelled GPU\0");
    rom.bytes(0x30, b" 761295520").word(0x48, ROM_HEADER);
    rom.bytes(0x50, b"01/01/00 00:00");

    let header = usize::from(ROM_HEADER);
    rom.bytes(header + 4, b"ATOM").word(header + 0xc, STRINGS);
    rom.word(header + 0x1e, COMMAND_TABLES)
        .word(header + 0x20, DATA_TABLES);

    // It is the last image, and of no type that a BIOS would run.
    let pci = usize::from(PCI_DATA);
    rom.bytes(pci, b"PCIR")
        .word(pci + 4, VENDOR)
        .word(pci + 6, model.pci_device);
    rom.word(pci + 0xa, 0x18)
        .bytes(pci + 0x10, &[blocks])
        .bytes(pci + 0x14, &[0xff, 0x80]);

    // By their places in atom_master_list_of_data_tables_v2_1.
    let tables = [
        (4, firmware_info(model)),
        (8, smu_info(model)),
        (14, gfx_info(model)),
        (28, vram_info(model)),
    ];
    for (at, (place, table)) in (FIRST_TABLE..).step_by(TABLE_BYTES.into()).zip(tables) {
        rom.word(usize::from(DATA_TABLES) + 4 + 2 * place, at);
        rom.bytes(at.into(), &table.0);
    }
    rom
}

fn table(version: [u8; 2]) -> Image {
    let mut table = Image::zeroed(TABLE_BYTES.into());
    table.word(0, TABLE_BYTES).bytes(2, &version);
    table
}

/// Clocks count in 10 kHz.
fn firmware_info(model: &Model) -> Image {
    let mut info = table([3, 1]);
    info.dword(8, model.engine_mhz * 100)
        .dword(12, model.memory_mhz * 100);
    info.dword(24, BIOS_SCRATCH_0);
    info
}

fn smu_info(model: &Model) -> Image {
    let mut info = table([3, 1]);
    info.dword(16, model.counter_khz / 10);
    info
}

fn gfx_info(model: &Model) -> Image {
    const LDS_KIB: u16 = 64;
    const SCRATCH_SLOTS_PER_CU: u8 = 32;
    let shape = [
        model.cus_per_array,
        model.arrays_per_engine,
        model.render_backends,
        model.l2_blocks,
    ];
    let mut info = table([2, 7]);
    info.bytes(6, &[model.shader_engines as u8])
        .bytes(8, &shape.map(|it| it as u8));
    info.word(48, model.vgprs_per_simd as u16)
        .word(54, model.wave_size as u16);
    info.word(56, model.waves_per_simd as u16).word(58, LDS_KIB);
    info.bytes(63, &[SCRATCH_SLOTS_PER_CU]);
    info
}

fn vram_info(model: &Model) -> Image {
    const MODULE: usize = 24;
    const HBM2E: u8 = 0x61;
    const CHANNEL_BITS: u32 = 128;
    let channels = (model.vram_bit_width / CHANNEL_BITS) as u8;
    let mut info = table([2, 6]);
    info.bytes(20, &[1]);
    info.bytes(MODULE + 23, &[HBM2E, channels, CHANNEL_BITS.ilog2() as u8]);
    info
}
