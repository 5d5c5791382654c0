//! From any generation's mnemonic to the name of its operation, which is RDNA3's mnemonic if
//! RDNA3 has one.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Hints, and waits that order nothing as the host sees it.
const NO_EFFECT: &str = "s_version s_clause s_delay_alu s_singleuse_vdst s_wakeup s_setprio \
    s_inst_prefetch s_set_inst_prefetch_distance s_incperflevel s_decperflevel s_ttracedata \
    s_ttracedata_imm s_waitcnt_depctr s_waitcnt_vmcnt s_waitcnt_expcnt s_waitcnt_lgkmcnt \
    s_wait_alu s_wait_loadcnt s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt s_wait_dscnt \
    s_wait_kmcnt s_wait_loadcnt_dscnt s_atc_probe s_atc_probe_buffer s_prefetch_inst \
    s_prefetch_inst_pc_rel s_prefetch_data s_prefetch_data_pc_rel s_buffer_prefetch_data \
    v_nop v_pipeflush v_clrexcp ds_nop";

const MNEMONICS: &str = "
    s_movk_i32=s_mov_b32 s_cmovk_i32=s_cmov_b32 s_addk_i32=s_add_i32 s_addk_co_i32=s_add_i32
    s_mulk_i32=s_mul_i32 s_cls_i32=s_cls_i32_i32 s_flbit_i32=s_cls_i32_i32
    s_flbit_i32_i64=s_cls_i32_i64 s_flbit_i32_b32=s_clz_i32_u32 s_flbit_i32_b64=s_clz_i32_u64
    s_add_co_u32=s_add_u32 s_sub_co_u32=s_sub_u32 s_add_co_i32=s_add_i32 s_sub_co_i32=s_sub_i32
    s_add_co_ci_u32=s_addc_u32 s_sub_co_ci_u32=s_subb_u32
    s_wait_idle=s_waitcnt_vscnt s_wait_storecnt=s_waitcnt_vscnt s_wait_storecnt_dscnt=s_waitcnt_vscnt
    s_dcache_inv_vol=s_dcache_inv s_dcache_wb_vol=s_dcache_wb s_memtime=s_memrealtime
    buffer_wbinvl1=buffer_gl0_inv buffer_wbinvl1_vol=buffer_gl0_inv
    v_add_u16=v_add_nc_u16 v_sub_u16=v_sub_nc_u16 v_subrev_u16=v_subrev_nc_u16
    v_add_i16=v_add_nc_i16 v_sub_i16=v_sub_nc_i16 v_add_i32=v_add_nc_i32 v_sub_i32=v_sub_nc_i32
    v_add_u32=v_add_nc_u32 v_sub_u32=v_sub_nc_u32 v_subrev_u32=v_subrev_nc_u32
    v_addc_co_u32=v_add_co_ci_u32 v_subb_co_u32=v_sub_co_ci_u32 v_subbrev_co_u32=v_subrev_co_ci_u32
    v_mad_co_u64_u32=v_mad_u64_u32 v_mad_co_i64_i32=v_mad_i64_i32 v_mul_lo_i32=v_mul_lo_u32
    v_ffbh_u32=v_clz_i32_u32 v_ffbl_b32=v_ctz_i32_b32 v_ffbh_i32=v_cls_i32
    v_mad_legacy_f16=v_mad_f16 v_mad_legacy_u16=v_mad_u16 v_mad_legacy_i16=v_mad_i16
    v_fma_legacy_f16=v_fma_f16 v_div_fixup_legacy_f16=v_div_fixup_f16";

const WORDS: &str = "
    cmpk=cmp andn1=and_not0 andn2=and_not1 orn1=or_not0 orn2=or_not1 ff1=ctz
    tru=t rpi=nearest flr=floor pknorm=pk_norm pkrtz=pk_rtz legacy=dx9_zero dot2c=dot2acc
    dual= num=
    ubyte=u8 sbyte=i8 ushort=u16 sshort=i16 byte=b8 short=b16
    dword=b32 dwordx2=b64 dwordx3=b96 dwordx4=b128 dwordx8=b256 dwordx16=b512";

const LDS_WORDS: &str = "
    read=load read2=load_2addr read2st64=load_2addr_stride64
    write=store write2=store_2addr write2st64=store_2addr_stride64
    wrxchg=storexchg wrxchg2=storexchg_2addr wrxchg2st64=storexchg_2addr_stride64 cmpst=cmpstore";

type Renames = LazyLock<HashMap<&'static str, &'static str>>;

fn pairs(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    list.split_whitespace()
        .filter_map(|pair| pair.split_once('='))
}

pub fn operation(mnemonic: &str) -> String {
    static WHOLE: Renames = Renames::new(|| {
        let hints = NO_EFFECT.split_whitespace().map(|name| (name, "s_nop"));
        pairs(MNEMONICS).chain(hints).collect()
    });
    static ANYWHERE: Renames = Renames::new(|| pairs(WORDS).collect());
    static IN_LDS: Renames = Renames::new(|| pairs(WORDS).chain(pairs(LDS_WORDS)).collect());
    if let Some(&name) = WHOLE.get(mnemonic) {
        return name.into();
    }
    if let Some(name) = untyped_atomic(mnemonic) {
        return name;
    }
    // ALU operations learn from the mode whether NaNs lose to numbers. Atomics have no mode.
    let mnemonic = match mnemonic.starts_with("v_") || mnemonic.starts_with("s_") {
        true => mnemonic.to_owned(),
        false => mnemonic
            .replace("_num", "num")
            .replace("sub_clamp", "csub")
            .replace("cond_sub", "condsub"),
    };
    let renames = if mnemonic.starts_with("ds_") {
        &IN_LDS
    } else {
        &ANYWHERE
    };
    let words = mnemonic
        .split('_')
        .map(|word| renames.get(word).map_or(word, |new| new));
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// Before RDNA3, as in `flat_atomic_smin_x2`.
fn untyped_atomic(mnemonic: &str) -> Option<String> {
    let (prefix, rest) = mnemonic.split_once("_atomic_")?;
    let (verb, bits) = rest
        .strip_suffix("_x2")
        .map_or((rest, 32), |verb| (verb, 64));
    let (verb, letter) = match verb {
        "smin" | "smax" => (&verb[1..], 'i'),
        "umin" | "umax" => (&verb[1..], 'u'),
        "fmin" | "fmax" | "fcmpswap" => (&verb[1..], 'f'),
        "swap" | "cmpswap" | "and" | "or" | "xor" => (verb, 'b'),
        "add" | "sub" | "csub" | "inc" | "dec" => (verb, 'u'),
        _ => return None,
    };
    Some(format!("{prefix}_atomic_{verb}_{letter}{bits}"))
}
