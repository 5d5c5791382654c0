//! SPIR-V's types, with their text in LLVM IR and their layout.

use std::fmt;
use std::rc::Rc;

use spirv::{AccessQualifier, StorageClass};

use super::words::{Id, Result, require, unsupported};

/// SPIR-V's own limit for structures. It bounds every recursion over types and constants.
const MAX_DEPTH: u32 = 255;
const MAX_BYTES: u64 = 1 << 40;
/// LLVM takes a value apart into all its scalars. Variables may have more.
pub const MAX_PARTS_OF_VALUE: u64 = 1 << 14;

/// The numbers are LLVM's for AMD's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic = 0,
    Global = 1,
    Local = 3,
    Constant = 4,
    Private = 5,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    /// As in OpenCL C, without `_t`.
    pub name: String,
    pub access: AccessQualifier,
    pub dimensions: u32,
    pub is_array: bool,
    pub is_depth: bool,
}

pub enum Kind {
    Void,
    Bool,
    Int(u32),
    Float(u32),
    Vector(Type, u32),
    Array(Type, u64),
    Struct {
        id: Id,
        members: Vec<Type>,
        is_packed: bool,
    },
    Opaque(Vec<u8>),
    /// With the id of what it points to, which may be defined later, or 0.
    Pointer(Space, Id),
    Function {
        returns: Type,
        parameters: Vec<Type>,
    },
    Image(Image),
    Sampler,
    SampledImage(Type),
    Event,
    Pipe(AccessQualifier),
    Reservation,
}

pub struct Description {
    pub kind: Kind,
    text: String,
    /// In bytes, as an element of an array.
    pub size: u64,
    /// It is 0 if the type has no values.
    pub alignment: u64,
    /// Itself and its members, at every depth. A vector counts as one.
    pub parts: u64,
    depth: u32,
}

/// Two are equal if LLVM takes them for the same.
#[derive(Clone)]
pub struct Type(Rc<Description>);

impl Space {
    pub fn of(class: StorageClass) -> Result<Self> {
        Ok(match class {
            StorageClass::Generic => Self::Generic,
            StorageClass::CrossWorkgroup => Self::Global,
            StorageClass::Workgroup => Self::Local,
            StorageClass::UniformConstant => Self::Constant,
            StorageClass::Function | StorageClass::Input | StorageClass::CodeSectionINTEL => {
                Self::Private
            }
            _ => return unsupported(format_args!("the storage class {class:?}")),
        })
    }

    /// Whether its pointers have 32 bits on the GPU, and all ones for null.
    pub fn is_narrow(self) -> bool {
        matches!(self, Self::Local | Self::Private)
    }

    fn text(self) -> String {
        match self {
            Self::Generic => "ptr".into(),
            _ => format!("ptr addrspace({})", self as u32),
        }
    }
}

impl Type {
    /// For a kind that a module defines.
    pub fn checked(kind: Kind) -> Result<Self> {
        match &kind {
            Kind::Int(2..=64) | Kind::Float(16 | 32 | 64) => {}
            Kind::Int(bits) | Kind::Float(bits) => {
                return unsupported(format_args!("a width of {bits} bits"));
            }
            Kind::Vector(element, lanes) => {
                require!(
                    element.is_scalar() && (2..=16).contains(lanes),
                    "there is no vector of {lanes} {element}"
                );
            }
            Kind::Array(element, _) => element.require_size()?,
            Kind::Struct { members, .. } => members.iter().try_for_each(Self::require_size)?,
            Kind::Function {
                returns,
                parameters,
            } => {
                let result = Some(returns).filter(|it| !it.is_void());
                parameters
                    .iter()
                    .chain(result)
                    .try_for_each(Self::require_values)?;
            }
            _ => {}
        }
        let it = Self::new(kind);
        require!(
            it.depth <= MAX_DEPTH,
            "types are nested deeper than the limit of {MAX_DEPTH}"
        );
        require!(
            it.size <= MAX_BYTES,
            "the type is larger than the limit of {MAX_BYTES} bytes"
        );
        Ok(it)
    }

    fn new(kind: Kind) -> Self {
        let aligned = |text, bits: u32| {
            let size = u64::from(bits).div_ceil(8).next_power_of_two();
            (text, size, size)
        };
        let (mut parts, mut depth) = (1u64, 0);
        let (text, size, alignment) = match &kind {
            Kind::Void => ("void".into(), 0, 0),
            Kind::Opaque(_) => ("opaque".into(), 0, 0),
            Kind::Function { .. } => ("function".into(), 0, 0),
            Kind::Bool => aligned("i1".into(), 1),
            &Kind::Int(bits) => aligned(format!("i{bits}"), bits),
            Kind::Float(16) => aligned("half".into(), 16),
            Kind::Float(32) => aligned("float".into(), 32),
            Kind::Float(_) => aligned("double".into(), 64),
            Kind::Vector(element, lanes) => {
                aligned(format!("<{lanes} x {element}>"), lanes * element.bits())
            }
            Kind::Array(element, length) => {
                (parts, depth) = (
                    element.parts.saturating_mul(*length).saturating_add(1),
                    element.depth + 1,
                );
                let text = format!("[{length} x {}]", element.stored());
                (
                    text,
                    element.size.saturating_mul(*length),
                    element.alignment,
                )
            }
            Kind::Struct {
                id,
                members,
                is_packed,
            } => {
                let (mut end, mut most) = (0u64, 1);
                for member in members {
                    let alignment = if *is_packed { 1 } else { member.alignment };
                    end = (end.next_multiple_of(alignment) + member.size).min(2 * MAX_BYTES);
                    most = most.max(alignment);
                    (parts, depth) = (
                        parts.saturating_add(member.parts),
                        depth.max(member.depth + 1),
                    );
                }
                (format!("%struct.{id}"), end.next_multiple_of(most), most)
            }
            Kind::Pointer(space, _) => aligned(space.text(), 64),
            Kind::Image(_) | Kind::Sampler => aligned(Space::Constant.text(), 64),
            Kind::SampledImage(image) => (format!("[2 x {image}]"), 16, 8),
            Kind::Pipe(_) | Kind::Reservation => aligned(Space::Global.text(), 64),
            Kind::Event => aligned("i64".into(), 64),
        };
        Self(Rc::new(Description {
            kind,
            text,
            size,
            alignment,
            parts,
            depth,
        }))
    }

    pub fn void() -> Self {
        Self::new(Kind::Void)
    }

    pub fn bool() -> Self {
        Self::new(Kind::Bool)
    }

    pub fn int(bits: u32) -> Self {
        Self::new(Kind::Int(bits))
    }

    pub fn half() -> Self {
        Self::new(Kind::Float(16))
    }

    pub fn sampler() -> Self {
        Self::new(Kind::Sampler)
    }

    /// A pointer to nothing in particular.
    pub fn pointer(space: Space) -> Self {
        Self::new(Kind::Pointer(space, 0))
    }

    /// A pointer to the same in another address space.
    pub fn in_space(&self, space: Space) -> Self {
        match self.kind {
            Kind::Pointer(_, pointee) => Self::new(Kind::Pointer(space, pointee)),
            _ => self.clone(),
        }
    }

    /// The scalar itself for one lane.
    pub fn times(&self, lanes: u32) -> Self {
        match lanes {
            1 => self.clone(),
            _ => Self::new(Kind::Vector(self.clone(), lanes)),
        }
    }

    /// What it is in memory, and inside a structure or an array. Every pointer has 64 bits there,
    /// and null is 0, because the module's offsets and sizes were worked out for that.
    pub fn stored(&self) -> Self {
        match self.kind {
            Kind::Pointer(space, _) if space.is_narrow() => self.in_space(Space::Generic),
            _ => self.clone(),
        }
    }

    pub fn lanes(&self) -> u32 {
        match self.kind {
            Kind::Vector(_, lanes) => lanes,
            _ => 1,
        }
    }

    /// A vector's element, or else the type itself.
    pub fn lane(&self) -> &Self {
        match &self.kind {
            Kind::Vector(element, _) => element,
            _ => self,
        }
    }

    /// Of one lane.
    pub fn bits(&self) -> u32 {
        match self.lane().kind {
            Kind::Bool => 1,
            Kind::Int(bits) | Kind::Float(bits) => bits,
            _ => 64,
        }
    }

    pub fn is_void(&self) -> bool {
        matches!(self.kind, Kind::Void)
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, Kind::Bool | Kind::Int(_) | Kind::Float(_))
    }

    pub fn has_bools(&self) -> bool {
        matches!(self.lane().kind, Kind::Bool)
    }

    pub fn has_ints(&self) -> bool {
        matches!(self.lane().kind, Kind::Int(_))
    }

    pub fn has_floats(&self) -> bool {
        matches!(self.lane().kind, Kind::Float(_))
    }

    pub fn has_numbers(&self) -> bool {
        self.has_ints() || self.has_floats()
    }

    pub fn space(&self) -> Result<Space> {
        match self.kind {
            Kind::Pointer(space, _) => Ok(space),
            _ => Err(format!("{self} is not a pointer")),
        }
    }

    /// How many members a composite has.
    pub fn length(&self) -> Result<u64> {
        match &self.kind {
            Kind::Vector(_, lanes) => Ok((*lanes).into()),
            Kind::Array(_, length) => Ok(*length),
            Kind::Struct { members, .. } => Ok(members.len() as u64),
            _ => Err(format!("{self} is not a composite")),
        }
    }

    pub fn member(&self, index: u64) -> Result<&Self> {
        require!(index < self.length()?, "{self} has no member {index}");
        Ok(match &self.kind {
            Kind::Struct { members, .. } => &members[index as usize],
            Kind::Array(element, _) => element,
            _ => self.lane(),
        })
    }

    pub fn require_size(&self) -> Result<()> {
        require!(self.alignment > 0, "the type {self} has no size");
        Ok(())
    }

    pub fn require_values(&self) -> Result<()> {
        require!(
            self.parts <= MAX_PARTS_OF_VALUE,
            "a value has more members than the limit of {MAX_PARTS_OF_VALUE}"
        );
        self.require_size()
    }

    pub fn require(&self, expected: &Self) -> Result<()> {
        require!(self == expected, "it has {self} where {expected} belongs");
        Ok(())
    }

    /// How the name of an intrinsic ends for it.
    pub fn suffix(&self) -> String {
        match &self.kind {
            Kind::Vector(element, lanes) => format!("v{lanes}{}", element.suffix()),
            Kind::Float(bits) => format!("f{bits}"),
            Kind::Pointer(space, _) => format!("p{}", *space as u32),
            _ => self.text.clone(),
        }
    }

    /// The name of a number or a vector in OpenCL C.
    pub fn c_name(&self, is_signed: bool) -> Option<String> {
        let sign = if is_signed || self.has_floats() {
            ""
        } else {
            "u"
        };
        let name = match self.lane().kind {
            Kind::Int(8) => "char",
            Kind::Int(16) => "short",
            Kind::Int(32) => "int",
            Kind::Int(64) => "long",
            Kind::Float(_) => &self.lane().text,
            _ => return None,
        };
        Some(format!("{sign}{name}{}", self.lanes_in_name()))
    }

    /// The 4 of `float4`.
    pub fn lanes_in_name(&self) -> String {
        match self.lanes() {
            1 => String::new(),
            lanes => lanes.to_string(),
        }
    }
}

impl std::ops::Deref for Type {
    type Target = Description;

    fn deref(&self) -> &Description {
        &self.0
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// An operand in LLVM IR. It is shown with its type.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub text: Rc<str>,
    /// If it is a scalar constant.
    pub bits: Option<u64>,
}

impl Value {
    pub fn new(ty: &Type, text: impl Into<Rc<str>>) -> Self {
        Self {
            ty: ty.clone(),
            text: text.into(),
            bits: None,
        }
    }

    pub fn int(bits: u32, number: u64) -> Self {
        Self {
            bits: Some(number),
            ..Self::new(&Type::int(bits), number.to_string())
        }
    }

    pub fn zero(ty: &Type) -> Self {
        Self::new(
            ty,
            if ty.is_scalar() && ty.has_ints() {
                "0"
            } else {
                "zeroinitializer"
            },
        )
    }

    pub fn poison(ty: &Type) -> Self {
        Self::new(ty, "poison")
    }

    /// The same operand, of a type that LLVM takes for the same.
    pub fn retyped(&self, ty: &Type) -> Result<Self> {
        self.ty.require(ty)?;
        Ok(Self {
            ty: ty.clone(),
            ..self.clone()
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.text)
    }
}
