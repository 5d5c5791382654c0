//! The line of an instruction, from a code object's DWARF.

use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    /// Where the instruction was inlined from a library function, this is the line of the call.
    pub(super) fn find(file: &[u8], address: u64) -> Option<Self> {
        let endian = object::LittleEndian;
        let sections = FileHeader64::parse(file)
            .ok()?
            .sections(endian, file)
            .ok()?;
        let dwarf = Dwarf::load(|id| {
            let section = sections.section_by_name(endian, id.name().as_bytes());
            let data = section.and_then(|(_, section)| section.data(endian, file).ok());
            gimli::Result::Ok(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
        });
        let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;

        // From the innermost outwards. Built-ins are overloaded, and so mangled, and their helpers
        // have reserved names: both begin with an underscore.
        let mut lines = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let reserved = (frame.function).is_some_and(|it| it.name.starts_with(b"_"));
            let line = frame.location.and_then(|location| {
                Some(Self {
                    file: location.file?.trim_start_matches("./").into(),
                    line: location.line.filter(|&line| line != 0)?,
                })
            });
            lines.extend(line.map(|line| (line, reserved)));
        }
        let outermost = lines.last()?.0.file.clone();
        let is_users = |(line, reserved): &(Self, bool)| !reserved || line.file == outermost;
        Some(lines.into_iter().find(is_users)?.0)
    }
}
