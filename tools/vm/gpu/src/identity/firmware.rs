//! The files that amdgpu asks for. The microcode is all zeros, since the device does the firmware's
//! work itself, and only the headers matter (amdgpu_ucode.h).

use std::path::Path;
use std::{fs, io};

use rescl_sim_config::{IpVersion, Model};

use super::Image;
use crate::registers::{GC, NBIO, SDMA};

/// Larger than any of the headers.
const MICROCODE_OFFSET: u32 = 256;
const MICROCODE_BYTES: u32 = 16;

pub fn write(model: &Model, directory: &Path) -> io::Result<()> {
    let directory = directory.join("amdgpu");
    let files = [
        ("mec", microcode(1, model.cp_firmware)),
        ("rlc", microcode(2, (1, 1))),
        // From feature level 20 on, one NOP can pad a ring (amdgpu_sdma_init_inst_ctx).
        ("sdma", microcode(1, (1, 44))),
        ("ip_discovery", discovery(model)),
    ];
    let write_all = || {
        fs::create_dir_all(&directory)?;
        files.iter().try_for_each(|(block, image)| {
            fs::write(
                directory.join(format!("{}_{block}.bin", model.asic_name)),
                &image.0,
            )
        })
    };
    write_all().map_err(|error| io::Error::other(format!("{}: {error}", directory.display())))
}

/// A common_firmware_header, which the feature level follows in each kind of file.
fn microcode(header_version: u16, (version, feature): (u32, u32)) -> Image {
    let size = MICROCODE_OFFSET + MICROCODE_BYTES;
    let mut file = Image::zeroed(size as usize);
    file.dword(0, size).dword(4, MICROCODE_OFFSET);
    file.word(8, header_version).dword(16, version);
    file.dword(20, MICROCODE_BYTES).dword(24, MICROCODE_OFFSET);
    file.dword(32, feature);
    file
}

/// The table of blocks (discovery.h). The kernel knows this chip's by heart, and only shows the
/// table in sysfs.
fn discovery(model: &Model) -> Image {
    const TABLE: usize = 60;
    const DIE: usize = TABLE + 80;
    let blocks: [(u16, IpVersion, &[u32]); 3] = [
        (11, model.gc, &GC),
        (42, model.sdma, &SDMA[..1]),
        (108, IpVersion::new(7, 4, 4), &NBIO),
    ];
    let mut file = Image::zeroed(DIE + 4);
    file.word(DIE + 2, blocks.len() as u16);
    for (id, version, bases) in blocks {
        let count = bases.len() as u8;
        file.0.extend(id.to_le_bytes());
        (file.0).extend([0, count, version.major, version.minor, version.revision, 0]);
        (file.0).extend(bases.iter().flat_map(|base| base.to_le_bytes()));
    }
    let (size, table_size) = (file.0.len() as u16, (file.0.len() - TABLE) as u16);
    file.bytes(TABLE, b"IPDS")
        .word(TABLE + 4, 1)
        .word(TABLE + 6, table_size);
    file.word(TABLE + 12, 1).word(TABLE + 16, DIE as u16);

    let checksum = |bytes: &[u8]| bytes.iter().map(|it| u32::from(*it)).sum::<u32>() as u16;
    let of_table = checksum(&file.0[TABLE..]);
    file.dword(0, 0x2821_1407).word(4, 1).word(10, size);
    file.word(12, TABLE as u16)
        .word(14, of_table)
        .word(16, table_size);
    let of_file = checksum(&file.0[10..]);
    file.word(8, of_file);
    file
}
