//! An AMDHSA code object, checked once so that loading it cannot fail.

use std::collections::HashMap;
use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as Le, SymbolIndex};

use super::code_error::{CodeObjectError, ensure};
use super::facts::{self, Facts};
use super::ir::wave_sizes;
use super::kernel::{Abi, KernelDescriptor, KernelInfo};
use super::metadata::{self, KernelNote};
use super::places::{self, Places};
use super::printf::PrintfFormats;
use super::target::Target;
use super::variables::{HostAccess, HostVariables};

type Elf = FileHeader64<Le>;

/// Code reaches its data by 32-bit offsets.
const MAX_IMAGE_BYTES: u64 = 1 << 31;
const NT_AMDGPU_METADATA: u32 = 32;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
const DESCRIPTOR_BYTES: usize = 64;
const ENTRY_ALIGNMENT: u64 = 256;
const PAGE_BYTES: u64 = 4096;

#[derive(Debug)]
struct Segment {
    /// Its place in the image. What `bytes` does not cover is zero.
    span: Range<u64>,
    bytes: Vec<u8>,
    alignment: u64,
    executable: bool,
    writable: bool,
}

/// The 8 bytes at `offset` hold the address of `target`. Both are offsets into the image.
#[derive(Debug)]
struct Relocation {
    offset: usize,
    target: u64,
}

#[derive(Debug)]
pub struct CodeObject {
    segments: Vec<Segment>,
    relocations: Vec<Relocation>,
    /// The whole file, if it has line tables, and where it lies in the image.
    debug_copy: Option<(usize, Vec<u8>)>,
    image_size: u64,
    kernels: Vec<KernelInfo>,
    global_variable_bytes: u64,
    host_variables: HostVariables,
    printf_formats: PrintfFormats,
    places: Places,
}

impl CodeObject {
    pub(super) fn parse(data: &[u8], target: &Target, abi: Abi) -> Result<Self, CodeObjectError> {
        // The ELF reader wants its structures aligned, and a slice of a binary is anywhere.
        let mut words = vec![0u64; data.len().div_ceil(8)];
        let aligned = &mut object::bytes_of_slice_mut(&mut words)[..data.len()];
        aligned.copy_from_slice(data);
        let data = &*aligned;

        let header = Elf::parse(data)?;
        header.endian()?;
        let shared = header.e_machine(Le) == elf::EM_AMDGPU && header.e_type(Le) == elf::ET_DYN;
        ensure(shared, "it is not a linked AMDGPU object")?;
        let segments = read_segments(header, data)?;
        let image_size = segments.last().map_or(0, |segment| segment.span.end);

        let sections = header.sections(Le, data)?;
        let symbols = sections.symbols(Le, data, elf::SHT_SYMTAB)?;
        let mut addresses = HashMap::new();
        // By address, since a variable may have aliases.
        let mut writable_sizes = HashMap::new();
        let mut host_variables = HostVariables::default();
        for symbol in symbols.iter().filter(|s| s.st_type() == elf::STT_OBJECT) {
            let (name, address) = (symbols.symbol_name(Le, symbol)?, symbol.st_value(Le));
            addresses.insert(name, address);
            let Some(segment) = segments.iter().find(|s| s.span.contains(&address)) else {
                continue;
            };
            let size = symbol.st_size(Le).min(segment.span.end - address);
            let mut most = HostAccess::READ;
            if segment.writable {
                let known = writable_sizes.entry(address).or_default();
                *known = size.max(*known);
                most |= HostAccess::WRITE;
            }
            host_variables.note(name, address as usize, size as usize, most);
        }

        let section = |name: &str| match sections.section_by_name(Le, name.as_bytes()) {
            Some((_, section)) => section.data(Le, data),
            None => Ok(&[][..]),
        };
        let facts: Facts = serde_json::from_slice(section(facts::SECTION)?).unwrap_or_default();
        let mut kernels = Vec::new();
        let sizes = serde_json::from_slice(section(wave_sizes::SECTION)?).unwrap_or_default();
        let counts: wave_sizes::Required =
            serde_json::from_slice(section(wave_sizes::COUNTS_SECTION)?).unwrap_or_default();
        for note in kernel_notes(header, data, target)? {
            let address = addresses.get(note.symbol.as_bytes());
            let found = address.and_then(|&address| read_descriptor(&segments, address));
            let (descriptor, entry) =
                found.ok_or(CodeObjectError::Invalid("a kernel has no valid descriptor"))?;
            let mut kernel = note.into_info(descriptor, entry, abi, &sizes)?;
            kernel.required_sub_group_count = counts.get(&kernel.name).copied();
            facts.apply_to(&mut kernel);
            kernels.push(kernel);
        }

        let constants = segments.iter().filter(|s| !s.executable && !s.writable);
        let constants = constants.map(|s| (s.span.start, s.bytes.clone()));
        let relocations = read_relocations(header, data, image_size)?;
        let has_lines = sections.section_by_name(Le, b".debug_line").is_some();
        let copy_offset = image_size.next_multiple_of(PAGE_BYTES);
        let image_size = match has_lines {
            true => copy_offset + data.len() as u64,
            false => image_size,
        };
        Ok(Self {
            relocations,
            debug_copy: has_lines.then(|| (copy_offset as usize, data.to_vec())),
            printf_formats: PrintfFormats::new(constants.collect(), abi != Abi::V1),
            places: serde_json::from_slice(section(places::SECTION)?).unwrap_or_default(),
            segments,
            image_size,
            kernels,
            global_variable_bytes: writable_sizes.into_values().sum(),
            host_variables,
        })
    }

    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    pub fn image_size(&self) -> u64 {
        self.image_size
    }

    /// The power of two, a page or more, that the load address must be a multiple of.
    pub fn alignment(&self) -> u64 {
        let alignments = self.segments.iter().map(|segment| segment.alignment);
        alignments.fold(PAGE_BYTES, u64::max)
    }

    /// What GPU memory must hold from `load_address` on.
    pub fn image(&self, load_address: u64) -> Vec<u8> {
        let mut image = vec![0; self.image_size as usize];
        for Segment { span, bytes, .. } in &self.segments {
            image[span.start as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        for &Relocation { offset, target } in &self.relocations {
            let address = load_address.wrapping_add(target);
            image[offset..][..8].copy_from_slice(&address.to_le_bytes());
        }
        // Tools that see only GPU memory find source lines there.
        if let Some((offset, file)) = &self.debug_copy {
            image[*offset..].copy_from_slice(file);
        }
        image
    }

    /// The storage that program-scope variables in the global address space take.
    pub fn global_variable_bytes(&self) -> u64 {
        self.global_variable_bytes
    }

    pub fn host_variables(&self) -> &HostVariables {
        &self.host_variables
    }

    /// Only checked code has any.
    pub fn places(&self) -> &Places {
        &self.places
    }

    pub fn printf_formats(&self) -> &PrintfFormats {
        &self.printf_formats
    }
}

fn read_segments(header: &Elf, data: &[u8]) -> Result<Vec<Segment>, CodeObjectError> {
    let mut segments: Vec<Segment> = Vec::new();
    for segment in header.program_headers(Le, data)? {
        if segment.p_type(Le) != elf::PT_LOAD {
            continue;
        }
        let (start, size) = (segment.p_vaddr(Le), segment.p_memsz(Le));
        let end = start.saturating_add(size);
        ensure(
            end <= MAX_IMAGE_BYTES,
            "its code and variables exceed 2 GiB",
        )?;
        let alignment = segment.p_align(Le).max(1);
        ensure(
            alignment.is_power_of_two() && alignment <= MAX_IMAGE_BYTES,
            "a segment has no valid alignment",
        )?;
        let in_order = segments.last().is_none_or(|last| last.span.end <= start);
        let bytes = segment.data(Le, data).ok();
        let bytes = bytes.filter(|bytes| in_order && bytes.len() as u64 <= size);
        let flags = segment.p_flags(Le);
        segments.push(Segment {
            span: start..end,
            bytes: (bytes.ok_or(CodeObjectError::Invalid("a segment is misplaced"))?).to_vec(),
            alignment,
            executable: flags.contains(elf::PF_X),
            writable: flags.contains(elf::PF_W),
        });
    }
    ensure(!segments.is_empty(), "it has nothing to load")?;
    Ok(segments)
}

/// Each object file that was linked has brought a note.
fn kernel_notes(
    header: &Elf,
    data: &[u8],
    target: &Target,
) -> Result<Vec<KernelNote>, CodeObjectError> {
    let mut parts = Vec::new();
    for segment in header.program_headers(Le, data)? {
        for note in segment.notes(Le, data)?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(Le).0 == NT_AMDGPU_METADATA {
                parts.push(metadata::parse(note.desc(), target)?);
            }
        }
    }
    ensure(!parts.is_empty(), "it has no metadata")?;
    Ok(parts.into_iter().flatten().collect())
}

fn read_relocations(
    header: &Elf,
    data: &[u8],
    image_size: u64,
) -> Result<Vec<Relocation>, CodeObjectError> {
    let sections = header.sections(Le, data)?;
    let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM)?;
    let mut relocations = Vec::new();
    for section in sections.iter() {
        let entries = section.rela(Le, data)?.map(|(entries, _)| entries);
        for entry in entries.unwrap_or_default() {
            let base = match entry.r_type(Le, false).0 {
                R_AMDGPU_RELATIVE64 => 0,
                R_AMDGPU_ABS64 => {
                    let symbol = symbols.symbol(SymbolIndex(entry.r_sym(Le, false) as usize))?;
                    ensure(!symbol.is_undefined(Le), "it needs an undefined symbol")?;
                    symbol.st_value(Le)
                }
                _ => return Err(CodeObjectError::Invalid("it has an unknown relocation")),
            };
            let offset = entry.r_offset(Le);
            let inside = offset.saturating_add(8) <= image_size;
            ensure(inside, "a relocation lies outside the image")?;
            relocations.push(Relocation {
                offset: offset as usize,
                target: base.wrapping_add_signed(entry.r_addend(Le)),
            });
        }
    }
    Ok(relocations)
}

/// The descriptor at `address` and the entry point that it names. The layout is that of "Code
/// Object V3 Kernel Descriptor" in LLVM's AMDGPU guide.
fn read_descriptor(segments: &[Segment], address: u64) -> Option<(KernelDescriptor, u64)> {
    let segment = segments.iter().find(|s| s.span.contains(&address))?;
    let bytes = segment
        .bytes
        .get((address - segment.span.start) as usize..)?;
    let bytes: &[u8; DESCRIPTOR_BYTES] = bytes.first_chunk()?;
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
    let entry = address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32);
    let in_code = (segments.iter()).any(|s| s.executable && s.span.contains(&entry));
    let descriptor = KernelDescriptor {
        offset: address,
        group_segment_size: word(0),
        private_segment_size: word(4),
        kernarg_size: word(8),
        rsrc3: word(44),
        rsrc1: word(48),
        rsrc2: word(52),
        properties: word(56) as u16,
    };
    let is_aligned = address.is_multiple_of(DESCRIPTOR_BYTES as u64);
    (in_code && is_aligned && entry.is_multiple_of(ENTRY_ALIGNMENT)).then_some((descriptor, entry))
}
