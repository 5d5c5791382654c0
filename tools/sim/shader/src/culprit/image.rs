//! An HSA code object as its PT_LOAD segments lie in GPU memory (AMDGPUUsage, "ELF Code Object").

use super::{read_up_to, read_word};
use crate::{Access, AddressSpace, Registers};
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::pod::slice_from_all_bytes;
use object::read::StringTable;
use object::read::elf::{FileHeader, ProgramHeader, Sym};
use serde::Deserialize;

const PAGE: u64 = 4096;
/// How far past the image its file may begin. A driver pads the image for instruction prefetch.
const MOST_PADDING: u64 = 64 << 10;

pub struct Image<'a> {
    memory: &'a dyn AddressSpace,
    pub base: u64,
    header: FileHeader64<LE>,
    segments: Vec<ProgramHeader64<LE>>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
pub struct Kernel {
    #[serde(rename = ".name")]
    pub name: String,
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
    /// The descriptor's ENABLE_SGPR bits.
    #[serde(skip)]
    properties: u64,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u64,
    #[serde(rename = ".value_kind")]
    kind: String,
}

impl<'a> Image<'a> {
    /// The image whose header is the nearest below `address`, with only code memory between.
    pub fn around(memory: &'a dyn AddressSpace, address: u64) -> Option<Self> {
        let pages = (0..=address / PAGE).rev().map(|page| page * PAGE);
        pages
            .map(|base| (base, read_up_to(memory, base, PAGE, Access::Execute)))
            .take_while(|(_, page)| !page.is_empty())
            .find_map(|(base, page)| {
                let header = *FileHeader64::<LE>::parse(&*page).ok()?;
                Some(Self {
                    memory,
                    base,
                    header,
                    segments: header.program_headers(LE, &*page).ok()?.to_vec(),
                })
            })
            .filter(|image| address - image.base < image.len())
    }

    fn len(&self) -> u64 {
        let ends = self.segments.iter();
        let ends = ends.map(|segment| segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE)));
        ends.max().unwrap_or(0)
    }

    fn read(&self, offset: u64, len: u64) -> Vec<u8> {
        let start = self.base.wrapping_add(offset);
        read_up_to(self.memory, start, len, Access::Execute)
    }

    fn word(&self, offset: u64) -> Option<u64> {
        read_word(self.memory, self.base.wrapping_add(offset), Access::Execute)
    }

    /// The whole ELF file, if it follows at the start of a page. Its section headers end it.
    pub fn file(&self) -> Option<Vec<u8>> {
        let header = object::bytes_of(&self.header);
        let first = self.len().checked_next_multiple_of(PAGE)?;
        let start = (first..first.checked_add(MOST_PADDING)?)
            .step_by(PAGE as usize)
            .find(|&at| self.read(at, header.len() as u64) == header)?;
        let table = u64::from(self.header.e_shnum(LE)) * u64::from(self.header.e_shentsize(LE));
        Some(self.read(start, self.header.e_shoff(LE).checked_add(table)?))
    }

    /// The kernel whose descriptor leads to `entry`.
    pub fn kernel_at(&self, entry: u64) -> Option<Kernel> {
        self.kernels()?.into_iter().find_map(|(kernel, at)| {
            // AMDGPUUsage, "Kernel Descriptor": KERNEL_CODE_ENTRY_BYTE_OFFSET and the enables.
            let code = at.wrapping_add(self.word(at.checked_add(16)?)?);
            (code == entry - self.base).then_some(Kernel {
                properties: self.word(at.checked_add(56)?)?,
                ..kernel
            })
        })
    }

    /// Each with the offset of its descriptor.
    fn kernels(&self) -> Option<Vec<(Kernel, u64)>> {
        // The first segment lies in memory as in the file, and holds the notes and the symbols.
        let first = (self.segments.iter()).find(|segment| segment.p_type(LE) == elf::PT_LOAD)?;
        let head = self.read(0, first.p_filesz(LE));
        let metadata: Metadata = self.segments.iter().find_map(|segment| {
            let mut notes = segment.notes(LE, &*head).ok()??.map_while(Result::ok);
            let note = notes.find(|note| note.name() == b"AMDGPU")?;
            rmp_serde::from_slice(note.desc()).ok()
        })?;

        let dynamic = (self.segments.iter()).find(|it| it.p_type(LE) == elf::PT_DYNAMIC)?;
        let dynamic = self.read(dynamic.p_vaddr(LE), dynamic.p_memsz(LE));
        let dynamic: &[Dyn64<LE>] = slice_from_all_bytes(&dynamic).ok()?;
        let value = |tag| {
            let entry = dynamic.iter().find(|entry| entry.d_tag.get(LE) == tag)?;
            Some(entry.d_val.get(LE))
        };
        // The second word of the hash table counts the symbols.
        let count = self.word(value(elf::DT_HASH)?)? >> 32;
        let symbols = self.read(
            value(elf::DT_SYMTAB)?,
            count * size_of::<Sym64<LE>>() as u64,
        );
        let symbols: &[Sym64<LE>] = slice_from_all_bytes(&symbols).ok()?;
        let names = head.get(value(elf::DT_STRTAB)? as usize..)?;
        let with_descriptor = |kernel: Kernel| {
            let named = |symbol: &&Sym64<LE>| {
                symbol.name(LE, StringTable::<&[u8]>::new(names)) == Ok(kernel.symbol.as_bytes())
            };
            let at = symbols.iter().find(named)?.st_value(LE);
            Some((kernel, at))
        };
        metadata.kernels.into_iter().map(with_descriptor).collect()
    }
}

impl Kernel {
    /// What the kernel's code adds to its global ids along an axis.
    pub fn global_offset(
        &self,
        axis: usize,
        registers: &Registers,
        memory: &dyn AddressSpace,
    ) -> Option<u64> {
        let kind = format!("hidden_global_offset_{}", ["x", "y", "z"][axis]);
        let argument = self.arguments.iter().find(|it| it.kind == kind)?;
        // AMDGPUUsage, "SGPR Register Set Up Order": three optional values precede the pointer.
        let [buffer, dispatch, queue, kernarg] =
            [0, 1, 2, 3].map(|bit| (self.properties >> bit & 1) as usize);
        let sgpr = (kernarg == 1).then_some(4 * buffer + 2 * dispatch + 2 * queue)?;
        let [low, high] = [sgpr, sgpr + 1].map(|sgpr| registers.user_data[sgpr].map(u64::from));
        let address = (high? << 32 | low?).wrapping_add(argument.offset);
        read_word(memory, address, Access::Read)
    }
}
