//! Has the C compiler compare the numbers of this module with the kernel's headers.

use std::io::Write;
use std::process::{Command, Stdio};

use rescl_sim_config::MODELS;
use rescl_sim_shader::Isa;

use super::fields::{KERNEL_EVENTS, KERNEL_FIELDS, KERNEL_RANGES};
use super::generation::Generation;
use super::packet::OPCODES;
use super::registers::{self, REGISTERS};

/// The version in the names of a chip's register headers, the file with its register bases, and
/// the one with its events. From gfx942 on the kernel reads the bases from the chip, and has none.
fn header_names(isa: Isa) -> (&'static str, &'static str, &'static str) {
    match isa {
        Isa::Gfx900 => ("9_0", "vega10", "vega10"),
        Isa::Gfx90a => ("9_4_2", "aldebaran", "vega10"),
        Isa::Gfx942 | Isa::Gfx950 => ("9_4_3", "aldebaran", "vega10"),
        Isa::Gfx1010 => ("10_1_0", "navi10", "navi10"),
        Isa::Gfx1030 => ("10_3_0", "sienna_cichlid", "navi10"),
        Isa::Gfx1100 => ("11_0_0", "sienna_cichlid", "soc21"),
        Isa::Gfx1151 => ("11_5_0", "sienna_cichlid", "soc21"),
        Isa::Gfx1201 => ("12_0_0", "sienna_cichlid", "soc24"),
    }
}

pub fn header(name: &str) -> String {
    // This test is target/PROFILE/deps/NAME.
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(3).unwrap().join("amdgpu-headers");
    std::fs::read_to_string(path.join(name)).expect("run `make headers`")
}

/// The lines that hold one of `words`. The whole files would take the compiler seconds.
fn lines_with(text: &str, words: &[&str]) -> String {
    let wanted =
        |line: &&str| line.starts_with("#define") && words.iter().any(|w| line.contains(w));
    text.lines()
        .filter(wanted)
        .flat_map(|l| [l, "\n"])
        .collect()
}

/// The compiler's complaints, unless each C expression has its value.
pub fn compare(definitions: &str, claims: &[(String, u32)]) -> Result<(), String> {
    let mut source = definitions.to_owned();
    for (expression, value) in claims {
        let claim = format!("(unsigned)({expression}) == {value:#x}u");
        source += &format!("_Static_assert({claim}, \"{claim}\");\n");
    }
    let mut cc = Command::new("cc");
    cc.args(["-fsyntax-only", "-w", "-xc", "-"]);
    let mut cc = (cc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()).expect("install gcc");
    let mut input = cc.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(source.as_bytes()).unwrap());
        cc.wait_with_output().unwrap()
    });
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

#[test]
fn a_wrong_number_or_name_is_noticed() {
    let packets = header("amdgpu/nvd.h");
    assert!(compare(&packets, &[("PACKET3_NOP".into(), 0x10)]).is_ok());
    assert!(compare(&packets, &[("PACKET3_NOP".into(), 0x11)]).is_err());
    assert!(compare(&packets, &[("PACKET3_NOPE".into(), 0x10)]).is_err());
}

#[test]
fn registers_are_the_kernels() {
    const NAMES: &[&str] = &["COMPUTE_", "CP_COHER_START_DELAY", "TA_CS_BC_"];
    for chip in MODELS.iter().map(Generation::of) {
        let (version, bases, _) = header_names(chip.isa);
        let of_gc = |kind| header(&format!("include/asic_reg/gc/gc_{version}_{kind}.h"));
        let offsets = lines_with(&of_gc("offset"), NAMES).replace("#define mm", "#define reg");
        let masks = lines_with(&of_gc("sh_mask"), NAMES);
        let bases = header(&format!("include/{bases}_ip_offset.h"));
        let bases = lines_with(&bases, &["GC_BASE__INST0"]);

        let present = || REGISTERS.iter().filter(|r| r.chips.contains(&chip.isa));
        let mut claims = Vec::new();
        for register in present() {
            let name = register.name;
            let twins = present().filter(|r| r.name == name || r.address == register.address);
            assert_eq!(twins.count(), 1, "{name} on {}", chip.name);
            let base = format!("reg{name}_BASE_IDX ? GC_BASE__INST0_SEG1 : GC_BASE__INST0_SEG0");
            claims.push((format!("4 * (reg{name} + ({base}))"), register.address));
            let is_field = |w: &&str| w.starts_with(&format!("{name}__")) && w.ends_with("_MASK");
            let fields: Vec<_> = masks.split_whitespace().filter(is_field).collect();
            claims.push((fields.join(" | "), register.mask));
        }
        let mut fields = vec![
            (
                "DISPATCH_INITIATOR__FORCE_START_AT_000",
                registers::FORCE_START_AT_000,
            ),
            ("PGM_RSRC1__VGPRS", registers::VGPRS),
            ("PGM_RSRC2__SCRATCH_EN", registers::SCRATCH_EN),
            ("PGM_RSRC2__USER_SGPR", registers::USER_SGPR),
        ];
        if present().any(|register| register.name == "COMPUTE_DISPATCH_TUNNEL") {
            fields.push((
                "DISPATCH_INITIATOR__TUNNEL_ENABLE",
                registers::TUNNEL_ENABLE,
            ));
        }
        claims.extend(
            fields
                .iter()
                .map(|(name, mask)| (format!("COMPUTE_{name}_MASK"), *mask)),
        );
        let verdict = compare(&(bases + &offsets + &masks), &claims);
        verdict.unwrap_or_else(|errors| panic!("{}: {errors}", chip.name));
    }
}

#[test]
fn packets_are_the_kernels() {
    for chip in MODELS.iter().map(Generation::of) {
        let format = chip.cache_format;
        let mut definitions = match format.gcr {
            false => header("amdgpu/soc15d.h"),
            true => header("amdgpu/nvd.h"),
        };
        let mut claims = Vec::new();
        if format.gcr {
            for name in ["DST_SEL", "INT_SEL", "DATA_SEL"] {
                definitions += &format!("#define {name} PACKET3_RELEASE_MEM_{name}\n");
            }
            let sequences = [
                ("PACKET3_ACQUIRE_MEM_GCR_CNTL_SEQ(1)", &format.acquire),
                ("PACKET3_RELEASE_MEM_GCR_SEQ", &format.release),
            ];
            claims.extend(
                sequences.map(|(name, word)| (name.into(), 1 << word.sequence.unwrap().low)),
            );
        }
        let events = header(&format!("include/{}_enum.h", header_names(chip.isa).2));
        let is_event = |line: &&str| {
            let name = line.split_whitespace().next();
            KERNEL_EVENTS.iter().any(|event| name == Some(event.0))
        };
        let events: String = events.lines().filter(is_event).collect();
        definitions += &format!("enum {{ {events} }};\n");

        let usable = (OPCODES.iter())
            .filter(|o| chip.loads_registers || o.1 != "LOAD_SH_REG_INDEX")
            .filter(|o| !o.1.ends_with("_PAIRS"));
        claims.extend(usable.map(|(opcode, name, _)| (format!("PACKET3_{name}"), *opcode)));
        claims
            .extend((KERNEL_FIELDS.iter()).map(|(name, field)| (name.to_string(), 1 << field.low)));
        let numbers = KERNEL_EVENTS.iter().chain(KERNEL_RANGES);
        claims.extend(numbers.map(|(name, value)| (name.to_string(), *value)));
        let bits = format.acquire.bits.iter().chain(format.release.bits);
        claims.extend(bits.map(|bit| (bit.kernel.into(), bit.mask)));
        compare(&definitions, &claims).unwrap_or_else(|errors| panic!("{}: {errors}", chip.name));
    }
}
