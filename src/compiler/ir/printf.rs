//! Turns each call of printf into a record in the launch's printf buffer.
//!
//! LLVM's own lowering numbers formats module by module, so linked modules clash, and it must run
//! before the device libraries are linked. This one stores pointers and needs no table.
//! [`crate::compiler::printf`] describes the buffer.

use std::fmt::Write;

use crate::compiler::printf::{Class, HEADER_BYTES, Shape};

/// Where a version 5 code object has the buffer's address among the hidden arguments.
const HIDDEN_BUFFER_OFFSET: u32 = 72;

#[derive(PartialEq)]
struct Parameter {
    llvm_type: String,
    shape: Shape,
}

/// The parameter lists seen so far. Each gets a function.
#[derive(Default)]
pub(super) struct Lowering {
    signatures: Vec<Vec<Parameter>>,
}

impl Lowering {
    /// Rewrites `%r = call i32 (ptr addrspace(4), ...) @printf(ARGUMENTS) #n`.
    pub fn redirect(&mut self, call: &str) -> Result<String, String> {
        let unsupported = || "printf takes only scalars, vectors and pointers".to_string();
        let (head, tail) = call.split_once("@printf(").ok_or_else(unsupported)?;
        let (head, _) = head.split_once('(').ok_or_else(unsupported)?;
        let signature: Option<Vec<_>> = arguments(tail).into_iter().map(parameter).collect();
        let signature = signature.ok_or_else(unsupported)?;
        let known = self.signatures.iter().position(|s| *s == signature);
        let number = known.unwrap_or_else(|| {
            self.signatures.push(signature);
            self.signatures.len() - 1
        });
        Ok(format!("{head}@__rescl.printf.{number}({tail}"))
    }

    pub fn definitions(&self) -> String {
        // The metadata makes LLVM list the hidden argument. The linker puts `__ehdr_start` at
        // offset 0 of the image.
        let mut text = String::from(
            "!llvm.printf.fmts = !{}
@__ehdr_start = external hidden addrspace(4) constant i8
declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
",
        );
        text.extend(
            self.signatures
                .iter()
                .enumerate()
                .map(|(n, s)| definition(n, s)),
        );
        text
    }
}

/// Splits at the commas outside all brackets, up to the parenthesis that closes the list.
fn arguments(list: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in list.char_indices() {
        match character {
            ',' | ')' if depth == 0 => {
                arguments.push(list[start..at].trim());
                start = at + 1;
                if character == ')' {
                    break;
                }
            }
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    arguments
}

fn parameter(argument: &str) -> Option<Parameter> {
    let (llvm_type, lanes, element) = if let Some(vector) = argument.strip_prefix('<') {
        let (inside, _) = vector.split_once('>')?;
        let (lanes, element) = inside.split_once(" x ")?;
        (&argument[..inside.len() + 2], lanes.parse().ok()?, element)
    } else if argument.starts_with("ptr addrspace(") {
        (&argument[..=argument.find(')')?], 1, "ptr")
    } else {
        let (scalar, _) = argument.split_once(' ')?;
        (scalar, 1, scalar)
    };
    let (class, bytes) = match element {
        "i8" => (Class::Integer, 1),
        "i16" => (Class::Integer, 2),
        "i32" => (Class::Integer, 4),
        "i64" | "ptr" => (Class::Integer, 8),
        "half" => (Class::Float, 2),
        "float" => (Class::Float, 4),
        "double" => (Class::Float, 8),
        _ => return None,
    };
    Some(Parameter {
        llvm_type: llvm_type.into(),
        shape: Shape {
            class,
            bytes,
            lanes,
        },
    })
}

fn definition(number: usize, signature: &[Parameter]) -> String {
    let (mut parameters, mut stores, mut shapes) = (Vec::new(), String::new(), String::new());
    let mut size = 4;
    for (n, Parameter { llvm_type, shape }) in signature.iter().enumerate() {
        parameters.push(format!("{llvm_type} %argument{n}"));
        let mut value = parameters[n].clone();
        if llvm_type.starts_with("ptr") {
            let _ = writeln!(stores, "  %address{n} = ptrtoint {value} to i64");
            value = format!("i64 %address{n}");
        }
        let _ = writeln!(
            stores,
            "  %slot{n} = getelementptr i8, ptr addrspace(1) %record, i64 {size}
  store {value}, ptr addrspace(1) %slot{n}, align 4"
        );
        shapes.extend(shape.encode().map(|byte| format!("\\{byte:02X}")));
        size += shape.stored_bytes();
    }
    let parameters = parameters.join(", ");
    let shapes_length = signature.len() * Shape::ENCODED_BYTES + 1;
    format!(
        r#"
@__rescl.shapes.{number} = private addrspace(4) constant [{shapes_length} x i8] c"{shapes}\00"
define internal i32 @__rescl.printf.{number}({parameters}) alwaysinline nounwind {{
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %buffer_at = getelementptr i8, ptr addrspace(4) %hidden, i64 {HIDDEN_BUFFER_OFFSET}
  %buffer = load ptr addrspace(1), ptr addrspace(4) %buffer_at, align 8
  %capacity_at = getelementptr i8, ptr addrspace(1) %buffer, i64 8
  %capacity = load i64, ptr addrspace(1) %capacity_at, align 8
  %start = atomicrmw add ptr addrspace(1) %buffer, i64 {size} syncscope("agent") monotonic
  %records = getelementptr i8, ptr addrspace(1) %buffer, i64 {HEADER_BYTES}
  %record = getelementptr i8, ptr addrspace(1) %records, i64 %start
  %end = add i64 %start, {size}
  %fits = icmp ule i64 %end, %capacity
  br i1 %fits, label %write, label %full
write:
  %image = ptrtoint ptr addrspace(4) @__ehdr_start to i64
  %image_at = getelementptr i8, ptr addrspace(1) %buffer, i64 16
  store i64 %image, ptr addrspace(1) %image_at, align 8
  %shapes = ptrtoint ptr addrspace(4) @__rescl.shapes.{number} to i32
  store i32 %shapes, ptr addrspace(1) %record, align 4
{stores}  ret i32 0
full:
  %is_first = icmp ult i64 %start, %capacity
  br i1 %is_first, label %mark, label %fail
mark:
  store i32 -1, ptr addrspace(1) %record, align 4
  br label %fail
fail:
  ret i32 -1
}}
"#
    )
}
