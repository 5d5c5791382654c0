//! Machine code to [`Inst`]. This module has what all generations share.

mod gfx11;
#[cfg(test)]
mod tests;

use crate::Isa;
use crate::inst::{Flow, Inst, Kind, Location, Scalar, Source, VectorInst, flush, sreg};
use crate::ops::Type;
use crate::ops::lanes::{Denormals, VectorOp};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    pub wave64: bool,
}

/// Decodes the instruction at `pc`, whose words `fetch` gives in turn, each once.
/// What cannot run becomes [`Flow::Refuse`]. `None` means that a fetch failed.
pub fn decode(target: Target, pc: u64, fetch: &mut dyn FnMut() -> Option<u32>) -> Option<Inst> {
    let mut reader = Reader {
        fetch,
        words: Vec::new(),
        literal: None,
        pc,
        wave64: target.wave64,
        name: "",
        vgprs: 0,
    };
    let decoded = gfx11::decode(&mut reader);
    let kind = match decoded {
        Ok(kind) => kind,
        Err(Error::Fetch) => return None,
        Err(Error::Refused(reason)) => {
            reader.vgprs = 0;
            Kind::Flow(Flow::Refuse(format!(
                "{reason} (words {:08x?})",
                reader.words
            )))
        }
    };
    Some(Inst {
        kind,
        name: reader.name,
        vgprs: reader.vgprs,
    })
}

enum Error {
    Fetch,
    Refused(String),
}

type Result<T> = std::result::Result<T, Error>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

fn not_modelled<T>() -> Result<T> {
    refuse("the opcode is not modelled")
}

fn require_zero(value: u32, field: &str) -> Result<()> {
    if value == 0 {
        Ok(())
    } else {
        refuse(format!("{field} is set, and has no modelled meaning here"))
    }
}

/// Bits `high` down to `low`, as the ISA numbers them.
pub fn bits(word: impl Into<u64>, high: u32, low: u32) -> u32 {
    ((word.into() >> low) & ((2 << (high - low)) - 1)) as u32
}

pub fn bit(word: impl Into<u64>, index: u32) -> bool {
    bits(word, index, index) != 0
}

fn signed_bits(word: u64, high: u32, low: u32) -> i32 {
    let spare = 31 - (high - low);
    (bits(word, high, low) << spare) as i32 >> spare
}

/// One encoding's opcodes.
struct Opcodes {
    encoding: &'static str,
    /// The mnemonic, and the name of the operation.
    entries: HashMap<u32, (String, String)>,
}

impl Opcodes {
    /// Each run is an opcode and the mnemonics, less `prefix`, of it and those that follow.
    /// `mnemonic=operation` is for one whose operation has another name.
    fn new(encoding: &'static str, prefix: &str, runs: &[(u32, impl AsRef<str>)]) -> Self {
        let mut entries = HashMap::new();
        for (first, names) in runs {
            for (opcode, name) in (*first..).zip(names.as_ref().split_whitespace()) {
                let (mnemonic, operation) = name.split_once('=').unwrap_or((name, name));
                entries.insert(
                    opcode,
                    (
                        format!("{prefix}{mnemonic}"),
                        format!("{prefix}{operation}"),
                    ),
                );
            }
        }
        Self { encoding, entries }
    }
}

/// The instruction being decoded.
struct Reader<'a> {
    fetch: &'a mut dyn FnMut() -> Option<u32>,
    words: Vec<u32>,
    literal: Option<u32>,
    pc: u64,
    wave64: bool,
    name: &'static str,
    vgprs: u16,
}

impl Reader<'_> {
    fn word(&mut self) -> Result<u32> {
        let word = (self.fetch)().ok_or(Error::Fetch)?;
        self.words.push(word);
        Ok(word)
    }

    /// Both words of a 64-bit encoding.
    fn long(&mut self, first: u32) -> Result<u64> {
        Ok(u64::from(self.word()?) << 32 | u64::from(first))
    }

    /// All operands of an instruction share one literal.
    fn literal(&mut self) -> Result<u32> {
        let literal = self.literal.map_or_else(|| self.word(), Ok)?;
        self.literal = Some(literal);
        Ok(literal)
    }

    /// The address after the words read so far, plus `words`.
    fn relative(&self, words: i32) -> u64 {
        self.pc
            .wrapping_add_signed(4 * (self.words.len() as i64 + i64::from(words)))
    }

    /// Names the instruction, and returns its operation's name.
    fn opcode(&mut self, table: &'static Opcodes, opcode: u32) -> Result<&'static str> {
        let Some((mnemonic, operation)) = table.entries.get(&opcode) else {
            self.name = "";
            return refuse(format!("unknown {} opcode {opcode}", table.encoding));
        };
        self.name = mnemonic;
        Ok(operation)
    }

    fn vgpr(&mut self, first: u32, count: u32) -> Result<u8> {
        if first + count > 256 {
            return refuse(format!(
                "v[{first}:{}] runs past the last VGPR",
                first + count - 1
            ));
        }
        if count > 0 {
            self.vgprs = self.vgprs.max((first + count) as u16);
        }
        Ok(first as u8)
    }

    fn mask_type(&self) -> Type {
        if self.wave64 { Type::B64 } else { Type::B32 }
    }
}

/// The inline constants, by operand code (LLVM, AMDGPUDisassembler::decodeFPImmed).
fn inline_constant(code: u32, ty: Type) -> Option<u64> {
    use crate::float::{F16, Float};
    const FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];
    let integer = |value: i64| {
        Some(if ty.is_wide() {
            value as u64
        } else {
            (value as u32).into()
        })
    };
    let value = match code {
        128..=192 => return integer(i64::from(code) - 128),
        193..=208 => return integer(192 - i64::from(code)),
        240..=247 => FLOATS[code as usize - 240],
        // 1 / (2 pi), which hardware rounds down.
        248 => f64::from_bits(0x3fc4_5f30_6dc9_c882),
        _ => return None,
    };
    Some(match ty {
        Type::B64 | Type::I64 | Type::F64 => value.bits(),
        Type::F16 | Type::PairF16 => F16::narrow(value).bits(),
        Type::PairBf16 => (value as f32).bits() >> 16,
        Type::B16 | Type::B32 | Type::F32 => (value as f32).bits(),
    })
}

/// ISA, "Literal Constants": a double takes it as its high word.
fn expand_literal(literal: u32, ty: Type) -> u64 {
    match ty {
        Type::F64 => u64::from(literal) << 32,
        Type::I64 => i64::from(literal as i32) as u64,
        _ => literal.into(),
    }
}

fn flush_set(op: &VectorOp, ty: Type) -> u8 {
    match ty {
        Type::F32 if op.denormals == Denormals::FlushedInF32 => flush::ALWAYS,
        Type::F32 => flush::F32,
        Type::F16 | Type::F64 => flush::F16_F64,
        _ => 0,
    }
}

const ZERO: Location = Location::Scalar(Scalar::Constant(0));

impl Source {
    fn new(op: &VectorOp, ty: Type, location: Location) -> Self {
        let flush = if op.denormals == Denormals::KeptInSources {
            0
        } else {
            flush_set(op, ty)
        };
        Self {
            location,
            ty,
            flush,
            high: false,
            low_on_top: false,
            clear: 0,
            flip: 0,
            widen: false,
        }
    }

    fn modify(&mut self, abs: bool, neg: bool) {
        let sign = if self.ty.is_half() { 1 << 15 } else { 1 << 31 };
        self.clear = if abs { sign } else { 0 };
        self.flip = if neg { sign } else { 0 };
    }
}

impl VectorInst {
    /// With the operands that the short encodings imply, and no sources yet.
    fn new(op: &'static VectorOp) -> Self {
        use crate::ops::lanes::Form;
        Self {
            op,
            sources: [Source::new(op, Type::B32, ZERO); 3],
            dst: 0,
            dst_high: false,
            dst_flush: op.result.map_or(0, |ty| flush_set(op, ty)),
            flags_from: Scalar::Register(sreg::VCC),
            flags_to: if op.form == Form::WritesExec {
                sreg::EXEC
            } else {
                sreg::VCC
            },
            clamp: false,
            omod: 0,
            signed: [false; 2],
            dpp: None,
            staged_if: flush::ALWAYS,
        }
    }

    /// Applies VOP3's or DPP's modifier bits, one for each source.
    fn modify(&mut self, abs: u32, neg: u32) -> Result<()> {
        // A select takes them too, although it does not compute in floating point.
        let selects = self.op.reads_flags && !self.op.writes_flags;
        for (index, source) in (0..).zip(&mut self.sources) {
            let (abs, neg) = (bit(abs, index), bit(neg, index));
            if !source.ty.is_float() && !selects {
                require_zero((abs || neg).into(), "ABS or NEG")?;
            }
            source.modify(abs, neg);
        }
        Ok(())
    }
}
