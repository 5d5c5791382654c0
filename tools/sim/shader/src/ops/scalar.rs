//! Scalar ALU operations.

use super::lanes::Value;
use super::{Set, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarForm {
    Plain,
    /// The destination is also the second source.
    Update,
    /// EXEC is the second source and takes the result. The destination gets the old EXEC.
    SaveExec,
    /// As `SaveExec`, but the destination gets the new EXEC.
    WriteExec,
}

#[derive(Clone, Copy)]
pub struct ScalarOp {
    pub run: fn(a: u64, b: u64, scc: &mut bool) -> u64,
    pub sources: &'static [Type],
    pub result: Option<Type>,
    pub form: ScalarForm,
}

/// Adds operations to a set, one a line: `"name" (sources) -> type = meaning;`. One without a
/// type is a test, whose meaning goes to SCC. Names are format strings.
macro_rules! scalar_ops {
    ($set:ident, $scc:ident; $($name:literal ($($source:ident: $type:ty),+) $(-> $result:ty)? = $meaning:expr;)*) => {$(
        $set.insert(std::fmt::format(format_args!($name)), ScalarOp {
            run: |a, b, $scc| {
                let _ = &$scc;
                let [$($source,)+ ..] = [a, b];
                $(let $source = <$type>::read($source as u32, ($source >> 32) as u32);)+
                scalar_ops!(@finish $scc, $meaning $(, $result)?)
            },
            sources: &[$(<$type>::TYPE),+],
            result: None$(.or(Some(<$result>::TYPE)))?,
            form: ScalarForm::Plain,
        });
    )*};
    (@finish $scc:ident, $meaning:expr) => {{ *$scc = $meaning; 0 }};
    (@finish $scc:ident, $meaning:expr, $result:ty) => { <$result>::write($meaning) };
}

/// Sets SCC if the result is not zero.
fn nonzero<T: Value>(scc: &mut bool, result: T) -> T {
    flagged(scc, (result, result.write() != 0))
}

fn flagged<T>(scc: &mut bool, (result, flag): (T, bool)) -> T {
    *scc = flag;
    result
}

fn carried(scc: &mut bool, exact: u64) -> u32 {
    flagged(scc, (exact as u32, exact >> 32 != 0))
}

/// One bit for each group of four that has any set.
fn quads(mask: u64) -> u64 {
    (0..16)
        .map(|quad| u64::from(mask >> (4 * quad) & 0xf != 0) << quad)
        .sum()
}

/// Repeats each bit `times` times.
fn spread(mask: u64, times: u32) -> u64 {
    (0..64 / times)
        .map(|bit| ((mask >> bit & 1) * ((1 << times) - 1)) << (bit * times))
        .sum()
}

pub fn define() -> Set<ScalarOp> {
    let mut set = Set::new();
    macro_rules! each_width {
        ($($bits:ident $signed:ident $width:literal),*) => {$(
            let w = $width;
            scalar_ops! { set, scc;
                "s_mov_b{w}" (a: $bits) -> $bits = a;
                "s_cmov_b{w}" (a: $bits, old: $bits) -> $bits = if *scc { a } else { old };
                "s_cselect_b{w}" (a: $bits, b: $bits) -> $bits = if *scc { a } else { b };
                "s_not_b{w}" (a: $bits) -> $bits = nonzero(scc, !a);
                "s_and_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, a & b);
                "s_or_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, a | b);
                "s_xor_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, a ^ b);
                "s_nand_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, !(a & b));
                "s_nor_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, !(a | b));
                "s_xnor_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, !(a ^ b));
                "s_and_not0_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, !a & b);
                "s_and_not1_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, a & !b);
                "s_or_not0_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, !a | b);
                "s_or_not1_b{w}" (a: $bits, b: $bits) -> $bits = nonzero(scc, a | !b);
                "s_lshl_b{w}" (a: $bits, b: u32) -> $bits = nonzero(scc, a.wrapping_shl(b));
                "s_lshr_b{w}" (a: $bits, b: u32) -> $bits = nonzero(scc, a.wrapping_shr(b));
                "s_ashr_i{w}" (a: $signed, b: u32) -> $signed = nonzero(scc, a.wrapping_shr(b));
                "s_bfm_b{w}" (a: u32, b: u32) -> $bits = (!<$bits>::MAX.wrapping_shl(a)).wrapping_shl(b);
                "s_brev_b{w}" (a: $bits) -> $bits = a.reverse_bits();
                "s_bcnt0_i32_b{w}" (a: $bits) -> u32 = nonzero(scc, a.count_zeros());
                "s_bcnt1_i32_b{w}" (a: $bits) -> u32 = nonzero(scc, a.count_ones());
                "s_ctz_i32_b{w}" (a: $bits) -> u32 = if a == 0 { !0 } else { a.trailing_zeros() };
                "s_ff0_i32_b{w}" (a: $bits) -> u32 = if !a == 0 { !0 } else { a.trailing_ones() };
                "s_clz_i32_u{w}" (a: $bits) -> u32 = if a == 0 { !0 } else { a.leading_zeros() };
                "s_cls_i32_i{w}" (a: $signed) -> u32 = match a {
                    0 | -1 => !0,
                    _ => a.leading_zeros().max(a.leading_ones()),
                };
                "s_bitset0_b{w}" (a: u32, old: $bits) -> $bits = old & !(1 << (a % $width));
                "s_bitset1_b{w}" (a: u32, old: $bits) -> $bits = old | 1 << (a % $width);
                "s_bitcmp0_b{w}" (a: $bits, b: u32) = a.wrapping_shr(b) & 1 == 0;
                "s_bitcmp1_b{w}" (a: $bits, b: u32) = a.wrapping_shr(b) & 1 == 1;
                "s_quadmask_b{w}" (a: $bits) -> $bits = nonzero(scc, quads(a.write()) as $bits);
                "s_wqm_b{w}" (a: $bits) -> $bits = nonzero(scc, spread(quads(a.write()), 4) as $bits);
            }
            let mut derive = |name: String, base: &str, form| {
                set.insert(name, ScalarOp { form, ..set[&format!("s_{base}_b{w}")] });
            };
            for base in ["cmov", "bitset0", "bitset1"] {
                derive(format!("s_{base}_b{w}"), base, ScalarForm::Update);
            }
            for base in "and or xor nand nor xnor and_not0 and_not1 or_not0 or_not1".split(' ') {
                derive(format!("s_{base}_saveexec_b{w}"), base, ScalarForm::SaveExec);
                derive(format!("s_{base}_wrexec_b{w}"), base, ScalarForm::WriteExec);
            }
        )*};
    }
    each_width!(u32 i32 32, u64 i64 64);

    macro_rules! each_integer {
        ($($int:ident),*) => {$(
            let t = stringify!($int);
            scalar_ops! { set, scc;
                "s_cmp_eq_{t}" (a: $int, b: $int) = a == b;
                "s_cmp_lg_{t}" (a: $int, b: $int) = a != b;
                "s_cmp_gt_{t}" (a: $int, b: $int) = a > b;
                "s_cmp_ge_{t}" (a: $int, b: $int) = a >= b;
                "s_cmp_lt_{t}" (a: $int, b: $int) = a < b;
                "s_cmp_le_{t}" (a: $int, b: $int) = a <= b;
                "s_bfe_{t}" (a: $int, b: u32) -> $int = {
                    let spare = <$int>::BITS.saturating_sub(b >> 16 & 0x7f);
                    nonzero(scc, a.wrapping_shr(b).unbounded_shl(spare).unbounded_shr(spare))
                };
            }
        )*};
    }
    each_integer!(u32, i32, u64, i64);

    scalar_ops! { set, scc;
        "s_add_u32" (a: u32, b: u32) -> u32 = flagged(scc, a.overflowing_add(b));
        "s_sub_u32" (a: u32, b: u32) -> u32 = flagged(scc, a.overflowing_sub(b));
        "s_add_i32" (a: i32, b: i32) -> i32 = flagged(scc, a.overflowing_add(b));
        "s_sub_i32" (a: i32, b: i32) -> i32 = flagged(scc, a.overflowing_sub(b));
        "s_addc_u32" (a: u32, b: u32) -> u32 = flagged(scc, a.carrying_add(b, *scc));
        "s_subb_u32" (a: u32, b: u32) -> u32 = flagged(scc, a.borrowing_sub(b, *scc));
        "s_lshl1_add_u32" (a: u32, b: u32) -> u32 = carried(scc, (a.write() << 1) + b.write());
        "s_lshl2_add_u32" (a: u32, b: u32) -> u32 = carried(scc, (a.write() << 2) + b.write());
        "s_lshl3_add_u32" (a: u32, b: u32) -> u32 = carried(scc, (a.write() << 3) + b.write());
        "s_lshl4_add_u32" (a: u32, b: u32) -> u32 = carried(scc, (a.write() << 4) + b.write());
        "s_abs_i32" (a: i32) -> i32 = nonzero(scc, a.wrapping_abs());
        "s_absdiff_i32" (a: i32, b: i32) -> i32 = nonzero(scc, a.wrapping_sub(b).wrapping_abs());
        "s_min_i32" (a: i32, b: i32) -> i32 = flagged(scc, (a.min(b), a < b));
        "s_min_u32" (a: u32, b: u32) -> u32 = flagged(scc, (a.min(b), a < b));
        "s_max_i32" (a: i32, b: i32) -> i32 = flagged(scc, (a.max(b), a >= b));
        "s_max_u32" (a: u32, b: u32) -> u32 = flagged(scc, (a.max(b), a >= b));
        "s_mul_i32" (a: i32, b: i32) -> i32 = a.wrapping_mul(b);
        "s_add_nc_u64" (a: u64, b: u64) -> u64 = a.wrapping_add(b);
        "s_sub_nc_u64" (a: u64, b: u64) -> u64 = a.wrapping_sub(b);
        "s_mul_u64" (a: u64, b: u64) -> u64 = a.wrapping_mul(b);
        "s_mul_hi_u32" (a: u32, b: u32) -> u32 = ((a.write() * b.write()) >> 32) as u32;
        "s_mul_hi_i32" (a: i32, b: i32) -> i32 = ((i64::from(a) * i64::from(b)) >> 32) as i32;
        "s_sext_i32_i8" (a: i32) -> i32 = a << 24 >> 24;
        "s_sext_i32_i16" (a: i32) -> i32 = a << 16 >> 16;
        "s_bitreplicate_b64_b32" (a: u32) -> u64 = spread(a.into(), 2);
        "s_pack_ll_b32_b16" (a: u32, b: u32) -> u32 = a & 0xffff | b << 16;
        "s_pack_lh_b32_b16" (a: u32, b: u32) -> u32 = a & 0xffff | b & 0xffff_0000;
        "s_pack_hl_b32_b16" (a: u32, b: u32) -> u32 = a >> 16 | b << 16;
        "s_pack_hh_b32_b16" (a: u32, b: u32) -> u32 = a >> 16 | b & 0xffff_0000;
    }
    set
}
