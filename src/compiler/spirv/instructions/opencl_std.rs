//! The instruction set OpenCL.std, most of which is OpenCL C's built-in functions by the same names.

use spirv::OpenclStd100Op as Std;

use super::conversions::rounding_suffix;
use super::memory::{Access, require_writable};
use crate::compiler::spirv::annotations::InstructionSet;
use crate::compiler::spirv::body::{Body, Operation};
use crate::compiler::spirv::mangling::As;
use crate::compiler::spirv::output::CALL;
use crate::compiler::spirv::types::{Type, Value};
use crate::compiler::spirv::words::{Instruction, Result, require};

impl Body<'_, '_> {
    pub fn extended(&mut self, operation: &Operation) -> Result<Value> {
        let set = self
            .globals
            .annotations
            .instruction_sets
            .get(&operation.it.word(0)?);
        require!(
            set == Some(&InstructionSet::OpenCl),
            "its instruction set is not imported"
        );
        let function = operation.it.enumerant(1, Std::from_u32)?;
        let (it, ty) = (operation.it.skip(2), &operation.ty);
        let result = match function {
            Std::vloadn | Std::vstoren => self.vector_access(function, it, ty),
            Std::vload_half
            | Std::vload_halfn
            | Std::vloada_halfn
            | Std::vstore_half
            | Std::vstore_half_r
            | Std::vstore_halfn
            | Std::vstore_halfn_r
            | Std::vstorea_halfn
            | Std::vstorea_halfn_r => self.half_access(function, it, ty),
            Std::printf => self.printf(it),
            // As in the device libraries: the GPU has no instruction for it.
            Std::prefetch => Ok(Value::poison(&Type::void())),
            _ => self
                .all_operands(it)
                .and_then(|all| self.built_in_function(function, &all, operation)),
        };
        result.map_err(|reason| format!("{function:?}: {reason}"))
    }

    fn built_in_function(
        &mut self,
        function: Std,
        operands: &[Value],
        Operation { ty, id, .. }: &Operation,
    ) -> Result<Value> {
        let own_name = format!("{function:?}");
        let (name, is_signed) = match function {
            Std::fclamp => ("clamp", true),
            Std::fmax_common => ("max", true),
            Std::fmin_common => ("min", true),
            Std::nan | Std::shuffle | Std::shuffle2 => (&*own_name, false),
            _ if let Some(name) = own_name.strip_prefix("u_") => (name, false),
            _ => (own_name.strip_prefix("s_").unwrap_or(&own_name), true),
        };
        let expected = operand_types(function, operands, ty)?;
        require!(
            operands.len() == expected.len(),
            "it takes {} operands",
            expected.len()
        );
        let mut arguments = Vec::new();
        for (operand, expected) in operands.iter().zip(&expected) {
            arguments.push(match expected {
                Expected::Pointer(pointee) => {
                    require_writable(operand).map(|()| (As::PointerTo(pointee), operand.clone()))?
                }
                // Khronos's translator passes on a scalar that OpenCL C takes beside vectors.
                Expected::Value(it) if operand.ty.lanes() == 1 => (
                    As::signed_if(is_signed),
                    self.by_lanes(it, |_, _| Ok(operand.clone()))?,
                ),
                Expected::Value(it) => (As::signed_if(is_signed), operand.retyped(it)?),
            });
        }
        let mut arguments = Vec::from_iter(arguments.iter().map(|it| (it.0, &it.1)));
        let call = match function {
            Std::u_abs => return Ok(arguments[0].1.clone()),
            Std::mad => {
                let values = Vec::from_iter(arguments.iter().map(|it| it.1));
                self.call_text(&format!("llvm.fmuladd.{}", ty.suffix()), ty, &values)
            }
            _ => {
                if function == Std::s_upsample {
                    arguments[1].0 = As::Unsigned;
                }
                self.library_text(name, ty, &arguments)?
            }
        };
        let flags = if ty.has_floats() {
            self.math_flags(*id)
        } else {
            String::new()
        };
        let accuracy = if function == Std::sqrt {
            self.accuracy(ty, "3.0")
        } else {
            String::new()
        };
        Ok(self.compute(ty, format_args!("call {flags}{call}{accuracy}")))
    }

    fn vector_access(&mut self, function: Std, it: Instruction, ty: &Type) -> Result<Value> {
        let stored = (function == Std::vstoren)
            .then(|| self.value(it.word(0)?))
            .transpose()?;
        let vector = stored.as_ref().map_or(ty, |it| &it.ty);
        require!(vector.has_numbers(), "it takes no {vector}");
        let [offset, start] = self.operands(it.skip(stored.is_some().into()))?;
        let offset = self.count(&offset, 64)?;
        let index = self.binary("mul", &offset, &Value::int(64, vector.lanes().into()));
        let (pointer, access) = (
            self.element(&start, vector.lane(), &index)?,
            Access::aligned(vector.lane().size),
        );
        match &stored {
            Some(value) => self
                .store_to(&pointer, value, access)
                .map(|()| Value::poison(&Type::void())),
            None => self.load_from(&pointer, ty, access),
        }
    }

    fn half_access(&mut self, function: Std, it: Instruction, ty: &Type) -> Result<Value> {
        let own_name = format!("{function:?}");
        let stored = own_name
            .starts_with("vstore")
            .then(|| self.value(it.word(0)?))
            .transpose()?;
        let floats = stored.as_ref().map_or(ty, |it| &it.ty);
        let fits =
            floats.has_floats() && (floats.bits() == 32 || floats.bits() == 64 && stored.is_some());
        require!(fits, "it takes no {floats}");
        let [offset, pointer] = self.operands(it.skip(stored.is_some().into()))?;
        let (offset, half) = (self.count(&offset, 64)?, Type::half());
        let stem = own_name.split('_').next().unwrap_or_default();
        let stem = if floats.lanes() == 1 {
            stem.trim_end_matches('a')
        } else {
            stem
        };
        let rounding = if own_name.ends_with("_r") {
            rounding_suffix(it.word(3)?)?
        } else {
            ""
        };
        let name = format!("{stem}_half{}{rounding}", floats.lanes_in_name());
        match &stored {
            Some(value) => {
                require_writable(&pointer)?;
                let arguments = [
                    (As::Signed, value),
                    (As::Unsigned, &offset),
                    (As::PointerTo(&half), &pointer),
                ];
                self.library(&name, &Type::void(), &arguments)
            }
            None => self.library(
                &name,
                ty,
                &[
                    (As::Unsigned, &offset),
                    (As::ConstPointerTo(&half), &pointer),
                ],
            ),
        }
    }

    fn printf(&mut self, it: Instruction) -> Result<Value> {
        let (format, values) = (self.value(it.word(0)?)?, self.all_operands(it.skip(1))?);
        self.print(&format, values)
    }

    pub fn print(&mut self, format: &Value, values: Vec<Value>) -> Result<Value> {
        format.ty.space()?;
        let mut arguments = format.to_string();
        for argument in values {
            let argument = match argument.ty.has_bools() {
                true => self.resize(&argument, 32, false)?,
                false => self.stored(&argument),
            };
            require!(
                argument.ty.c_name(true).is_some() || argument.ty.space().is_ok(),
                "it takes no {}",
                argument.ty
            );
            arguments += &format!(", {argument}");
        }
        self.globals.output.declare("printf", || {
            format!("declare hidden i32 @printf(ptr addrspace(4), ...) {CALL}")
        });
        Ok(self.compute(
            &Type::int(32),
            format_args!("call i32 ({}, ...) @printf({arguments}) {CALL}", format.ty),
        ))
    }
}

enum Expected {
    Value(Type),
    /// With what is written through it.
    Pointer(Type),
}

/// What a function must be given to make that result, so that the libraries have it.
fn operand_types(function: Std, operands: &[Value], result: &Type) -> Result<Vec<Expected>> {
    use Std::*;
    let first = &operands.first().ok_or("it has no operands")?.ty;
    let (lanes, bits) = (result.lanes(), result.bits());
    let (words, same_ints) = (Type::int(32).times(lanes), Type::int(bits).times(lanes));
    let value = |ty: &Type| Expected::Value(ty.clone());
    let same = |count: usize| Vec::from_iter((0..count).map(|_| value(result)));
    let (floats, ints) = (result.has_floats(), result.has_ints());
    let is_geometric = floats && lanes <= 4 && first.lanes() <= 4 && first.lane() == result.lane();
    let is_within = |range: std::ops::RangeInclusive<Std>| {
        (*range.start() as u32..=*range.end() as u32).contains(&(function as u32))
    };
    let is_single = floats && bits == 32;
    let (fits, expected) = match function {
        half_divide | half_powr | native_divide | native_powr => (is_single, same(2)),
        _ if is_within(half_cos..=native_tan) => (is_single, same(1)),
        atan2 | atan2pi | copysign | fdim | fmax | fmin | fmod | hypot | maxmag | minmag
        | nextafter | pow | powr | remainder | fmax_common | fmin_common | step => {
            (floats, same(2))
        }
        fma | mad | fclamp | mix | smoothstep => (floats, same(3)),
        ldexp | pown | rootn => (floats, vec![value(result), value(&words)]),
        fract | modf | sincos => (
            floats,
            vec![value(result), Expected::Pointer(result.clone())],
        ),
        frexp | lgamma_r => (floats, vec![value(result), Expected::Pointer(words)]),
        remquo => (
            floats,
            vec![value(result), value(result), Expected::Pointer(words)],
        ),
        ilogb => (
            first.has_floats() && first.lanes() == lanes && *result == words,
            vec![value(first)],
        ),
        nan => (floats, vec![value(&same_ints)]),
        cross => (is_geometric && lanes >= 3, same(2)),
        normalize => (is_geometric, same(1)),
        fast_normalize => (is_geometric && is_single, same(1)),
        length | fast_length | distance | fast_distance => {
            let fits =
                is_geometric && lanes == 1 && (is_single || matches!(function, length | distance));
            let count = if matches!(function, length | fast_length) {
                1
            } else {
                2
            };
            (fits, Vec::from_iter((0..count).map(|_| value(first))))
        }
        s_abs | u_abs | clz | ctz | popcount => (ints, same(1)),
        s_mul24 | u_mul24 => (*result == words, same(2)),
        s_mad24 | u_mad24 => (*result == words, same(3)),
        s_abs_diff | u_abs_diff | s_add_sat | u_add_sat | s_hadd | u_hadd | s_rhadd | u_rhadd
        | s_max | u_max | s_min | u_min | s_mul_hi | u_mul_hi | rotate | s_sub_sat | u_sub_sat => {
            (ints, same(2))
        }
        s_clamp | u_clamp | s_mad_hi | u_mad_hi | s_mad_sat | u_mad_sat => (ints, same(3)),
        s_upsample | u_upsample => {
            let halves = Type::int(bits.max(16) / 2).times(lanes);
            (ints && bits >= 16, vec![value(&halves), value(&halves)])
        }
        bitselect => (result.has_numbers(), same(3)),
        select => (
            result.has_numbers(),
            vec![value(result), value(result), value(&same_ints)],
        ),
        shuffle | shuffle2 => {
            let fits = [first, result]
                .iter()
                .all(|it| it.lanes() > 1 && it.lanes().is_power_of_two());
            let sources = (0..if function == shuffle { 1 } else { 2 }).map(|_| value(first));
            (
                fits && first.lane() == result.lane(),
                sources.chain([value(&same_ints)]).collect(),
            )
        }
        _ => (floats, same(1)),
    };
    require!(fits, "it does not make {result} of {first}");
    Ok(expected)
}
