//! Constants, and their text in LLVM IR.

use std::fmt::Write;
use std::rc::Rc;

use super::output::Budget;
use super::types::{Kind, Type, Value};
use super::words::{Result, signed, unsupported};

#[derive(Clone)]
pub enum Constant {
    /// A number or a truth value.
    Bits(u64),
    /// Of any other type.
    Null,
    Undefined,
    Composite(Rc<[Constant]>),
    /// An address, or what is worked out from one.
    Expression(Rc<str>),
    /// A pointer to a function, as its token.
    Function(u32),
    /// With the number that OpenCL C has for it.
    Sampler(u32),
}

impl Constant {
    pub fn null(ty: &Type) -> Self {
        if ty.is_scalar() {
            Self::Bits(0)
        } else {
            Self::Null
        }
    }

    pub fn member(&self, ty: &Type, index: u64) -> Result<Self> {
        let member = ty.member(index)?;
        match self {
            Self::Composite(members) => Ok(members[index as usize].clone()),
            Self::Null => Ok(Self::null(member)),
            Self::Undefined => Ok(Self::Undefined),
            _ => unsupported("a part of an address"),
        }
    }

    pub fn value(&self, ty: &Type, budget: &mut Budget) -> Result<Value> {
        let mut text = String::new();
        self.write(ty, &mut text, budget)?;
        let bits = match *self {
            Self::Bits(bits) => Some(bits),
            _ => None,
        };
        Ok(Value {
            bits,
            ..Value::new(ty, text)
        })
    }

    /// With its type, as it lies in memory or in a composite.
    pub fn write_stored(&self, ty: &Type, text: &mut String, budget: &mut Budget) -> Result<()> {
        let (stored, start) = (ty.stored(), text.len());
        let _ = write!(text, "{stored} ");
        budget.spend(text.len() - start)?;
        match self {
            Self::Expression(address) if stored != *ty => {
                let _ = write!(text, "addrspacecast ({ty} {address} to {stored})");
                budget.spend(address.len())
            }
            _ => self.write(&stored, text, budget),
        }
    }

    fn write(&self, ty: &Type, text: &mut String, budget: &mut Budget) -> Result<()> {
        let start = text.len();
        let _ = match (self, &ty.kind) {
            (Self::Composite(members), kind) => {
                let (open, close) = match kind {
                    Kind::Vector(..) => ("<", ">"),
                    Kind::Struct {
                        is_packed: true, ..
                    } => ("<{ ", " }>"),
                    Kind::Struct { .. } => ("{ ", " }"),
                    _ => ("[", "]"),
                };
                *text += open;
                for (index, member) in members.iter().enumerate() {
                    *text += if index > 0 { ", " } else { "" };
                    member.write_stored(ty.member(index as u64)?, text, budget)?;
                }
                *text += close;
                return Ok(());
            }
            (&Self::Bits(bits), Kind::Bool) => write!(text, "{}", bits != 0),
            (&Self::Bits(bits), &Kind::Float(width)) => write!(text, "{}", float_text(bits, width)),
            (&Self::Bits(bits), _) => write!(text, "{}", signed(bits, ty.bits())),
            (Self::Null, Kind::Pointer(space, _)) if space.is_narrow() => {
                write!(text, "addrspacecast (ptr null to {ty})")
            }
            (Self::Null, Kind::Pointer(..)) => write!(text, "null"),
            (Self::Null, _) => write!(text, "zeroinitializer"),
            (Self::Undefined, _) => write!(text, "undef"),
            (Self::Expression(expression), _) => write!(text, "{expression}"),
            (Self::Function(token), _) => write!(text, "inttoptr (i64 {token} to {ty})"),
            (Self::Sampler(_), _) => return unsupported("a sampler inside a constant"),
        };
        budget.spend(text.len() - start)
    }
}

/// Small whole numbers are spelled as LLVM spells them, because some workarounds look for them.
fn float_text(bits: u64, width: u32) -> String {
    let double = match (width, f32::from_bits(bits as u32)) {
        (16, _) => return format!("0xH{bits:04X}"),
        // A conversion would make a signalling NaN quiet.
        (32, single) if single.is_nan() => {
            bits >> 31 << 63 | 0x7ff << 52 | (bits & 0x7f_ffff) << 29
        }
        // The application may have told the processor to take denormals for zero.
        (32, _) if bits & 0x7f80_0000 == 0 => {
            bits >> 31 << 63 | ((bits & 0x7f_ffff) as f64 * 2f64.powi(-149)).to_bits()
        }
        (32, single) => f64::from(single).to_bits(),
        _ => bits,
    };
    let number = f64::from_bits(double);
    match double << 1 == 0 || ((1.0..10.0).contains(&number.abs()) && number.fract() == 0.0) {
        true => format!("{number:.6}e+00"),
        false => format!("0x{double:016X}"),
    }
}
