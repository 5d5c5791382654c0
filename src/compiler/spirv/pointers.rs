//! Casts and access chains, which are the same in instructions and in constants.

use std::fmt::Write;

use spirv::Op;

use super::types::{Kind, Space, Type, Value};
use super::words::{Result, require};

/// LLVM's casts that lead from a pointer to another or to 64 bits, or back, and the type after each.
///
/// A local or private pointer becomes a number by way of a generic one, so that null is 0.
pub fn casts(op: Op, from: &Type, to: &Type) -> Result<Vec<(&'static str, Type)>> {
    let (generic, address) = (Type::pointer(Space::Generic), Type::int(64));
    let is_number = |ty: &Type| ty.is_scalar() && ty.has_ints();
    let is_address = |ty: &Type| ty.has_numbers() && ty.lanes() * ty.bits() == 64;
    let steps = match (from.space().ok(), to.space().ok()) {
        (Some(one), Some(other)) => {
            let is_possible = one == other
                || [one, other].contains(&Space::Generic)
                || !(one.is_narrow() || other.is_narrow());
            // A built-in variable is private, whatever the module calls it.
            require!(
                is_possible || op == Op::Bitcast,
                "{from} cannot be cast to {to}"
            );
            vec![is_possible.then(|| ("addrspacecast", to.clone()))]
        }
        (Some(space), None) if is_number(to) || is_address(to) => vec![
            space.is_narrow().then_some(("addrspacecast", generic)),
            Some(("ptrtoint", if is_number(to) { to.clone() } else { address })),
            Some(("bitcast", to.clone())),
        ],
        (None, Some(space)) if is_number(from) || is_address(from) => vec![
            (!is_number(from)).then_some(("bitcast", address)),
            Some((
                "inttoptr",
                if space.is_narrow() {
                    generic
                } else {
                    to.clone()
                },
            )),
            Some(("addrspacecast", to.clone())),
        ],
        _ => return Err(format!("{from} cannot be cast to {to}")),
    };
    let mut steps = Vec::from_iter(steps.into_iter().flatten());
    let mut last = from.clone();
    steps.retain(|(_, ty)| std::mem::replace(&mut last, ty.clone()) != *ty);
    Ok(steps)
}

/// For a chain on an untyped pointer, the one that does the same without the type as an operand.
pub fn typed_chain(op: Op) -> Option<Op> {
    Some(match op {
        Op::UntypedAccessChainKHR => Op::AccessChain,
        Op::UntypedInBoundsAccessChainKHR => Op::InBoundsAccessChain,
        Op::UntypedPtrAccessChainKHR => Op::PtrAccessChain,
        Op::UntypedInBoundsPtrAccessChainKHR => Op::InBoundsPtrAccessChain,
        _ => return None,
    })
}

/// The keyword and the operands of the `getelementptr` for an access chain.
pub fn access_chain(
    op: Op,
    base: &Value,
    pointee: &Type,
    indices: &[Value],
) -> Result<(&'static str, String)> {
    for index in indices {
        require!(
            index.ty.is_scalar() && index.ty.has_ints(),
            "an index is a {}",
            index.ty
        );
    }
    base.ty.space().and(pointee.require_size())?;
    let zero = Value::int(64, 0);
    let (element, indices) = match op {
        Op::AccessChain | Op::InBoundsAccessChain => (&zero, indices),
        _ => indices.split_first().ok_or("it has no element")?,
    };
    let (mut text, mut ty) = (format!("{}, {base}, {element}", pointee.stored()), pointee);
    for index in indices {
        let _ = match &ty.kind {
            Kind::Array(element, _) | Kind::Vector(element, _) => {
                ty = element;
                write!(text, ", {index}")
            }
            _ => {
                let number = index.bits.ok_or("a member's index is not constant")?;
                ty = ty.member(number)?;
                write!(text, ", i32 {number}")
            }
        };
    }
    Ok(match op {
        Op::InBoundsAccessChain | Op::InBoundsPtrAccessChain => ("getelementptr inbounds", text),
        _ => ("getelementptr", text),
    })
}
