//! Atomics that are right on host memory.
//!
//! PCIe carries three atomic operations: add, swap and compare-and-swap. The device libraries use
//! the GPU's own instruction for the others too, whatever the memory. So each call of one goes
//! through a wrapper, which takes a compare-and-swap loop if the address is one that the CPU can
//! have, or the scope is all devices. Buffers in the upper half of the address space, and local
//! memory, keep the fast instruction, unless the GPU caches no host memory at all.

use super::demangle;
use crate::compiler::target::Target;

const PREFIX: &str = "__rescl.";
const ORDER_RELAXED: u32 = 0;
const ORDER_SEQ_CST: u32 = 5;
const SCOPE_DEVICE: u32 = 2;
const SCOPE_ALL_DEVICES: u32 = 3;
/// Process addresses lie below this. SVM and host pointers are mapped at their own address.
const HOST_ADDRESS_END: u64 = 1 << 47;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    /// Wrapped because LLVM turns an addition of zero, a common way to read, into an `or`.
    Add,
    Subtract,
    Decrement,
    /// Holds the instruction.
    Bitwise(&'static str),
    /// Holds the comparison under which the old value stays.
    Extreme(&'static str),
}

pub(super) struct Wrapper<'a> {
    symbol: &'a str,
    operation: Operation,
    pointer: &'static str,
    integer: &'static str,
    /// The order if the call gives none: OpenCL C 1.2's atomics are relaxed.
    default_order: u32,
    has_order: bool,
    has_scope: bool,
}

/// Makes a call go to its callee's wrapper.
pub(super) fn redirect(call: &str) -> String {
    call.replacen('@', &format!("@{PREFIX}"), 1)
}

impl<'a> Wrapper<'a> {
    /// The wrapper for a library function, if it needs one.
    pub fn of(symbol: &'a str) -> Option<Self> {
        let (name, parameters) = demangle(symbol)?;
        let families = [
            ("atomic_fetch_", ORDER_SEQ_CST),
            ("atomic_", ORDER_RELAXED),
            ("atom_", ORDER_RELAXED),
        ];
        let (name, default_order) = (families.into_iter())
            .find_map(|(prefix, order)| Some((name.strip_prefix(prefix)?, order)))?;
        let pointers = [
            ("PU3AS1V", "ptr addrspace(1)"),
            ("PU3AS0V", "ptr"),
            ("PV", "ptr"),
        ];
        let (pointee, pointer) = (pointers.into_iter())
            .find_map(|(code, pointer)| Some((parameters.strip_prefix(code)?, pointer)))?;
        let (integer, signed) = match pointee.trim_start_matches("U7_Atomic").chars().next()? {
            'i' => ("i32", true),
            'j' => ("i32", false),
            'l' => ("i64", true),
            'm' => ("i64", false),
            _ => return None,
        };
        let operation = match (name.trim_end_matches("_explicit"), signed) {
            ("add", _) => Operation::Add,
            ("sub", _) => Operation::Subtract,
            ("dec", _) => Operation::Decrement,
            ("and", _) => Operation::Bitwise("and"),
            ("or", _) => Operation::Bitwise("or"),
            ("xor", _) => Operation::Bitwise("xor"),
            ("min", true) => Operation::Extreme("slt"),
            ("min", false) => Operation::Extreme("ult"),
            ("max", true) => Operation::Extreme("sgt"),
            ("max", false) => Operation::Extreme("ugt"),
            _ => return None,
        };
        Some(Self {
            symbol,
            operation,
            pointer,
            integer,
            default_order,
            has_order: parameters.contains("memory_order"),
            has_scope: parameters.contains("memory_scope"),
        })
    }

    pub fn wraps(&self, symbol: &str) -> bool {
        self.symbol == symbol
    }

    pub fn definition(&self, target: &Target) -> String {
        let Self {
            symbol,
            pointer,
            integer,
            ..
        } = self;
        let mut parameters = format!("{pointer} %at");
        let mut parameter_or = |present: bool, kind: &str, name: &str, default: u32| {
            if !present {
                return default.to_string();
            }
            parameters += &format!(", {kind} {name}");
            name.to_string()
        };
        let value = parameter_or(self.operation != Operation::Decrement, integer, "%value", 1);
        let order = parameter_or(self.has_order, "i32", "%order", self.default_order);
        let scope = parameter_or(self.has_scope, "i32", "%scope", SCOPE_DEVICE);
        let relaxed = self.over_pcie("relaxed", "monotonic", &value);
        let ordered = self.over_pcie("ordered", "seq_cst", &value);
        let uncached = target.uncached_buffers;
        format!(
            "
define internal {integer} @{PREFIX}{symbol}({parameters}) alwaysinline convergent nounwind {{
  %address = ptrtoint {pointer} %at to i64
  %shared = icmp ult i64 %address, {HOST_ADDRESS_END}
  %on_host = or i1 %shared, {uncached}
  %all_devices = icmp eq i32 {scope}, {SCOPE_ALL_DEVICES}
  %far = or i1 %on_host, %all_devices
  br i1 %far, label %pcie, label %near
near:
  %result = call {integer} @{symbol}({parameters})
  ret {integer} %result
pcie:
  %is_relaxed = icmp eq i32 {order}, {ORDER_RELAXED}
  br i1 %is_relaxed, label %relaxed, label %ordered
{relaxed}
{ordered}
}}
"
        )
    }

    /// Blocks that start at `label`, do the operation at system scope and return the old value.
    fn over_pcie(&self, label: &str, ordering: &str, value: &str) -> String {
        let Self {
            pointer, integer, ..
        } = self;
        let (old, new) = (format!("%{label}.old"), format!("%{label}.new"));
        let compute = match self.operation {
            Operation::Add | Operation::Subtract | Operation::Decrement => {
                let sign = if self.operation == Operation::Add {
                    "add"
                } else {
                    "sub"
                };
                // LLVM leaves a volatile operation as it is.
                return format!(
                    "{label}:
  {new} = {sign} {integer} 0, {value}
  {old} = atomicrmw volatile add {pointer} %at, {integer} {new} {ordering}
  ret {integer} {old}"
                );
            }
            Operation::Bitwise(instruction) => {
                format!("{new} = {instruction} {integer} {old}, {value}")
            }
            Operation::Extreme(comparison) => format!(
                "%{label}.stays = icmp {comparison} {integer} {old}, {value}
  {new} = select i1 %{label}.stays, {integer} {old}, {integer} {value}"
            ),
        };
        let bytes = if *integer == "i32" { 4 } else { 8 };
        format!(
            "{label}:
  %{label}.first = load atomic {integer}, {pointer} %at monotonic, align {bytes}
  br label %{label}.try
{label}.try:
  {old} = phi {integer} [ %{label}.first, %{label} ], [ %{label}.seen, %{label}.try ]
  {compute}
  %{label}.pair = cmpxchg {pointer} %at, {integer} {old}, {integer} {new} {ordering} monotonic
  %{label}.seen = extractvalue {{ {integer}, i1 }} %{label}.pair, 0
  %{label}.swapped = extractvalue {{ {integer}, i1 }} %{label}.pair, 1
  br i1 %{label}.swapped, label %{label}.done, label %{label}.try
{label}.done:
  ret {integer} {old}"
        )
    }
}
