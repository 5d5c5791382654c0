//! The names against the kernel's headers, which `make headers` unpacks, and one decoded stream.

use std::collections::HashMap;

use super::*;

/// For each name that a header defines, the numbers in its definition.
struct Header(HashMap<String, Vec<u32>>);

impl Header {
    fn read(name: &str) -> Self {
        // This is <target>/<profile>/deps/<test>.
        let test = std::env::current_exe().unwrap();
        let path = test
            .ancestors()
            .nth(3)
            .unwrap()
            .join("amdgpu-headers")
            .join(name);
        let text = std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("{}: {error}; run `make headers`", path.display()));
        let definition = |line: &str| {
            let code = line.split("/*").next()?;
            let words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let mut words = words.filter(|word| !["", "define"].contains(word));
            let name = words.next()?.to_owned();
            let numbers = words.filter_map(|word| match word.strip_prefix("0x") {
                Some(digits) => u32::from_str_radix(digits.trim_end_matches('L'), 16).ok(),
                None => word.parse().ok(),
            });
            Some((name, numbers.collect::<Vec<_>>())).filter(|(_, numbers)| !numbers.is_empty())
        };
        Self(text.lines().filter_map(definition).collect())
    }

    /// The value of a constant, or the shift of a field's macro.
    fn last(&self, name: &str) -> Option<u32> {
        self.0.get(name)?.last().copied()
    }
}

/// A chip, its GC headers, its packet header, and the prefix of its enum and base headers.
const GENERATIONS: [(&str, &str, &str, &str); 8] = [
    ("gfx908", "9_0", "soc15d", "vega10"),
    ("gfx90a", "9_4_2", "soc15d", "vega10"),
    ("gfx942", "9_4_3", "soc15d", "vega10"),
    ("gfx1010", "10_1_0", "nvd", "navi10"),
    ("gfx1030", "10_3_0", "nvd", "navi10"),
    ("gfx1100", "11_0_0", "nvd", "navi10"),
    ("gfx1151", "11_5_0", "nvd", "navi10"),
    ("gfx1201", "12_0_0", "nvd", "navi10"),
];

#[test]
fn registers_and_their_fields_match_the_headers() {
    for (chip, gc, _, soc) in GENERATIONS {
        let offsets = Header::read(&format!("include/asic_reg/gc/gc_{gc}_offset.h"));
        let masks = Header::read(&format!("include/asic_reg/gc/gc_{gc}_sh_mask.h"));
        let bases = Header::read(&format!("include/{soc}_ip_offset.h"));
        let names = Names::of(chip);
        assert!(names.registers.len() > 50, "{chip}");
        for (&address, name) in &names.registers {
            let value = |suffix| {
                ["mm", "reg"]
                    .iter()
                    .find_map(|p| offsets.last(&format!("{p}{name}{suffix}")))
            };
            let segment = value("_BASE_IDX").unwrap_or_else(|| panic!("no {name} on {chip}"));
            let base = bases.last(&format!("GC_BASE__INST0_SEG{segment}")).unwrap();
            assert_eq!((base + value("").unwrap()) * 4, address, "{name} on {chip}");
            for field in names.fields.get(name).into_iter().flatten() {
                let name = format!("{name}__{}_MASK", field.name);
                assert_eq!(masks.last(&name), Some(field.mask), "{name} on {chip}");
            }
        }
    }
}

#[test]
fn packets_their_fields_and_events_match_the_headers() {
    let prefixes: HashMap<&str, &[&str]> = HashMap::from([
        ("WRITE_CONTROL", &["WRITE_DATA_", ""][..]),
        ("WAIT_CONTROL", &["WAIT_REG_MEM_"]),
        ("IB_CONTROL", &["INDIRECT_BUFFER_"]),
        ("EVENT", &[""]),
        (
            "RELEASE_EVENT",
            &[
                "PACKET3_RELEASE_MEM_",
                "PACKET3_RELEASE_MEM_GCR_",
                "EOP_",
                "",
            ],
        ),
        ("DATA_CONTROL", &["PACKET3_RELEASE_MEM_", ""]),
        ("CP_COHER_CNTL", &["PACKET3_ACQUIRE_MEM_CP_COHER_CNTL_"]),
        ("GCR_CNTL", &["PACKET3_ACQUIRE_MEM_GCR_CNTL_"]),
    ]);
    for (chip, _, packets, soc) in [GENERATIONS[0], GENERATIONS[7]] {
        let header = Header::read(&format!("amdgpu/{packets}.h"));
        let names = Names::of(chip);
        for (&opcode, words) in &names.packets {
            assert_eq!(
                header.last(&format!("PACKET3_{}", words[0])),
                Some(opcode),
                "{words:?}"
            );
        }
        assert_eq!(
            header.last("PACKET3_SET_SH_REG_START"),
            Some(SH_REGISTERS / 4)
        );
        assert_eq!(
            header.last("PACKET3_SET_UCONFIG_REG_START"),
            Some(UCONFIG_REGISTERS / 4)
        );
        for (word, fields) in names
            .fields
            .iter()
            .filter(|(word, _)| !word.starts_with("COMPUTE_") && *word != "COPY_CONTROL")
        {
            // The headers lack these two and COPY_CONTROL, which are as in Mesa's pkt3.json and sid.h.
            for field in fields
                .iter()
                .filter(|field| !["IB_SIZE", "CHAIN"].contains(&field.name))
            {
                let shift = |prefix| header.last(&format!("{prefix}{}", field.name));
                let shift = prefixes[word.as_str()].iter().find_map(shift);
                assert_eq!(
                    shift,
                    Some(field.mask.trailing_zeros()),
                    "{word}.{} on {chip}",
                    field.name
                );
            }
        }
        let values = Header::read(&format!("include/{soc}_enum.h"));
        for (&number, name) in &names.events {
            assert_eq!(values.last(name), Some(number), "{name}");
        }
    }
}

#[test]
fn a_stream_is_decoded_and_what_is_unknown_or_cut_short_is_said_to_be() {
    let dwords = [
        [0xc002_7600, 0x212, 0x0000_0041, 0x0001_0085].as_slice(),
        &[0xc001_7600, 0x3ff, 7],
        &[0xc000_4600, 0x8000_0407],
        &[0xffff_1000, 0xffff_1000],
        &[0xc000_ee00, 5],
        &[0x1234],
        &[0xc003_1502, 4, 1],
    ];
    let mut text = Vec::new();
    write("gfx1100", &dwords.concat(), &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = [
        "0 SET_SH_REG",
        "COMPUTE_PGM_RSRC1 0x00000041 VGPRS=1 SGPRS=1",
        "COMPUTE_PGM_RSRC2 0x00010085 SCRATCH_EN USER_SGPR=2 TGID_X_EN LDS_SIZE=2",
        "4 SET_SH_REG",
        "unknown register 0xbffc 0x00000007",
        "7 EVENT_WRITE",
        "EVENT 0x80000407 EVENT_TYPE=CS_PARTIAL_FLUSH EVENT_INDEX=4 unknown bits 0x80000000",
        "9 NOP x 2",
        "11 unknown packet 0xee",
        "dword 1 0x00000005",
        "13 unknown header 0x00001234",
        "14 DISPATCH_DIRECT, cut short",
        "DIM_X 0x00000004",
        "DIM_Y 0x00000001",
    ];
    assert_eq!(text.lines().map(squeeze).collect::<Vec<_>>(), expected);
}
