//! Prints an indirect buffer with the names of its packets, registers and fields.

mod names;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use names::Names;

const NOP: u32 = 0x10;
const SET_SH_REG: u32 = 0x76;
const SET_UCONFIG_REG: u32 = 0x79;
const SH_REGISTERS: u32 = 0xb000;
const UCONFIG_REGISTERS: u32 = 0x30000;
/// A NOP with this count has no body.
const NO_BODY: u32 = 0x3fff;

pub fn write(chip: &str, dwords: &[u32], out: &mut dyn Write) -> io::Result<()> {
    let names = Names::of(chip);
    let mut rest = dwords;
    while let [header, tail @ ..] = rest {
        write!(out, "    {:5}  ", dwords.len() - rest.len())?;
        let (opcode, count) = (header >> 8 & 0xff, header >> 16 & 0x3fff);
        if header >> 30 != 3 {
            writeln!(out, "unknown header {header:#010x}")?;
            rest = tail;
            continue;
        }
        if (opcode, count) == (NOP, NO_BODY) {
            let run = rest.iter().take_while(|dword| *dword == header).count();
            writeln!(out, "NOP x {run}")?;
            rest = &rest[run..];
            continue;
        }
        let labels = names.packets.get(&opcode).map_or(&[][..], Vec::as_slice);
        match labels.first() {
            Some(name) => write!(out, "{name}")?,
            None => write!(out, "unknown packet {opcode:#04x}")?,
        }
        let length = count as usize + 1;
        let body;
        (body, rest) = tail.split_at(length.min(tail.len()));
        writeln!(
            out,
            "{}",
            if body.len() < length {
                ", cut short"
            } else {
                ""
            }
        )?;
        match (opcode, body) {
            (NOP, _) => {}
            (SET_SH_REG | SET_UCONFIG_REG, [first, values @ ..]) => {
                let base = if opcode == SET_SH_REG {
                    SH_REGISTERS
                } else {
                    UCONFIG_REGISTERS
                };
                for (address, &value) in (base + (first & 0xffff) * 4..).step_by(4).zip(values) {
                    match names.registers.get(&address) {
                        Some(name) => dword(names, name, value, out)?,
                        None => {
                            dword(names, &format!("unknown register {address:#x}"), value, out)?
                        }
                    }
                }
            }
            _ => {
                for (index, &value) in (1..).zip(body) {
                    match labels.get(index) {
                        Some(name) => dword(names, name, value, out)?,
                        None => dword(names, &format!("dword {index}"), value, out)?,
                    }
                }
            }
        }
    }
    Ok(())
}

/// Fields that are zero are left out.
fn dword(names: &Names, name: &str, value: u32, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "             {name:32} {value:#010x}")?;
    if let Some(fields) = names.fields.get(name) {
        for field in fields.iter().filter(|field| value & field.mask != 0) {
            let number = (value & field.mask) >> field.mask.trailing_zeros();
            match names
                .events
                .get(&number)
                .filter(|_| field.name == "EVENT_TYPE")
            {
                Some(event) => write!(out, " {}={event}", field.name)?,
                None if field.mask.is_power_of_two() => write!(out, " {}", field.name)?,
                None => write!(out, " {}={number}", field.name)?,
            }
        }
        let unnamed = fields.iter().fold(value, |bits, field| bits & !field.mask);
        if unnamed != 0 {
            write!(out, " unknown bits {unnamed:#x}")?;
        }
    }
    writeln!(out)
}
