//! The decoder against LLVM's disassembler, over every opcode number of every encoding.

mod print;
#[path = "../../../tests/core/tools.rs"]
mod tools;

use super::{Target, decode};
use crate::Isa;
use crate::inst::{Flow, Inst, Kind};
use std::collections::BTreeSet;
use std::fmt::Write;

const LITERAL: u32 = 0x5678;

/// Every sum of one choice from each list. Choices are the bits of operand fields.
fn combinations(lists: &[&[u64]]) -> Vec<u64> {
    lists.iter().fold(vec![0], |sums, list| {
        sums.iter()
            .flat_map(|sum| list.iter().map(move |choice| sum | choice))
            .collect()
    })
}

/// Instructions of three words, of which the decoder takes as many as it needs.
/// LLVM rejects unused fields that are not zero, so each field is also tried as zero.
fn cases() -> Vec<[u32; 3]> {
    let at = |low: u32, values: &[u64]| values.iter().map(|value| value << low).collect::<Vec<_>>();
    let scalar = [0, 8, 106, 124, 126, 193, 131, 235, 244, 253, 255];
    let short = [256 + 4, 256 + 130, 8, 106, 124, 125, 135, 244, 248, 255];
    let long = [
        (256 + 4) << 32,
        (256 + 4) << 32 | (256 + 6) << 41,
        (256 + 4) << 32 | 8 << 41,
        255 << 32 | 8 << 41,
        8 << 32 | 244 << 41,
        (256 + 4) << 32 | (256 + 6) << 41 | (256 + 140) << 50,
        (256 + 4) << 32 | 8 << 41 | 12 << 50,
        (256 + 4) << 32 | 255 << 41 | 244 << 50,
        0,
    ];
    let modifiers = [
        0,
        1 << 15,
        1 << 61,
        1 << 8,
        2 << 59,
        16 << 8,
        1 << 11,
        2 << 11,
        8 << 11,
        1 << 62 | 2 << 8,
    ];
    let packed = [
        3 << 59 | 1 << 14,
        2 << 11 | 2 << 59 | 1 << 14,
        3 << 59 | 1 << 14 | 1 << 62,
        3 << 59 | 1 << 14 | 1 << 61 | 2 << 8 | 1 << 15,
    ];
    let dual = [
        0x0104 | 6 << 9 | (0x109 | 11 << 9) << 32,
        255 | 6 << 9 | (8 | 11 << 9) << 32,
        0x104 | 0x109 << 32,
        0x104 | 6 << 9 | 0x109 << 32,
        0x104 | (0x109 | 11 << 9) << 32,
    ];
    let (data, dst) = (at(40, &[0, 8]), at(56, &[0, 20]));
    let dpp = [0, 250 | 0xff01_1104 << 32, 233 | 0x0539_7704 << 32];

    // The encoding's bits, the opcode's position and width, and the operands.
    let encodings: [(u64, u32, u32, Vec<u64>); 14] = [
        (
            0x8000_0000,
            23,
            96,
            combinations(&[&[4 << 16], &scalar, &at(8, &[10, 255])]),
        ),
        (
            0xb000_0000,
            23,
            29,
            combinations(&[&at(16, &[0, 4, 124]), &[0x0901, 0xfff0]]),
        ),
        (
            0xbe80_0000,
            8,
            256,
            combinations(&[&at(16, &[0, 4]), &scalar]),
        ),
        (
            0xbf00_0000,
            16,
            128,
            combinations(&[&scalar, &at(8, &[10, 255])]),
        ),
        (0xbf80_0000, 16, 128, vec![0, 3, 0xfff0]),
        (
            0xf400_0000,
            18,
            256,
            combinations(&[
                &[0, 16 << 6 | 2],
                &at(57, &[0, 9, 124]),
                &at(32, &[0, 0x40, 0x1f_fff0]),
            ]),
        ),
        (
            0x0000_0000,
            25,
            62,
            combinations(&[&[2 << 17 | 6 << 9], &[&short[..], &dpp].concat()]),
        ),
        (
            0x7c00_0000,
            17,
            256,
            combinations(&[&[6 << 9], &[&short[..], &dpp].concat()]),
        ),
        (
            0x7e00_0000,
            9,
            256,
            combinations(&[&at(17, &[0, 2]), &[&short[..], &dpp].concat()]),
        ),
        (
            0xd400_0000,
            16,
            1024,
            [
                combinations(&[&[2], &long, &modifiers]),
                vec![0, 126 | long[1], 2 | 250 << 32 | 262 << 41],
            ]
            .concat(),
        ),
        (0xcc00_0000, 16, 128, combinations(&[&[8], &long, &packed])),
        (
            0xc800_0000,
            17,
            512,
            combinations(&[&[2 << 56 | 7 << 49], &dual]),
        ),
        (
            0xd800_0000,
            18,
            256,
            combinations(&[
                &[0, 0x0305, 1 << 17],
                &at(32, &[0, 3]),
                &data,
                &at(48, &[0, 14]),
                &dst,
            ]),
        ),
        (
            0xe000_0000,
            18,
            256,
            combinations(&[
                &[0, 1 << 14 | 12 | 8 << 40 | 1 << 48 | 9 << 56],
                &[0, 1 << 54 | 2 << 32, 1 << 55 | 2 << 32, 3 << 54 | 2 << 32],
            ]),
        ),
    ];
    let flat = combinations(&[
        &at(16, &[0, 1, 2]),
        &[24, 0x1ff0 | 1 << 14, 1 << 14],
        &[0, 2 << 32, 2 << 32 | 1 << 55],
        &data,
        &at(48, &[4, 124]),
        &dst,
    ]);

    let mut cases = Vec::new();
    for (base, low, opcodes, operands) in
        encodings.into_iter().chain([(0xdc00_0000, 18, 128, flat)])
    {
        let is_long = base >= 0xc000_0000;
        for opcode in 0..u64::from(opcodes) {
            for operand in &operands {
                let bits = base | opcode << low | operand;
                let second = if is_long || bits >> 32 != 0 {
                    (bits >> 32) as u32
                } else {
                    LITERAL
                };
                let has_dpp = base == 0xd400_0000 && second & 0x1ff == 250;
                cases.push([
                    bits as u32,
                    second,
                    if has_dpp { 0xff01_1104 } else { LITERAL },
                ]);
            }
        }
    }
    cases
}

/// The valid instructions among the cases, each as LLVM prints and then encodes it. The round
/// trip clears the bits that its disassembler ignores.
fn valid_instructions(cases: &[[u32; 3]], lanes: usize) -> Vec<(String, Vec<u32>)> {
    let mut source = String::new();
    for (index, [a, b, c]) in cases.iter().enumerate() {
        writeln!(source, "case{index}: .long {a}, {b}, {c}").unwrap();
    }
    let directory = tools::assemble(&source, lanes);
    let target = format!("--mcpu=gfx1100 --mattr={}", tools::wave_feature(lanes));
    let listing = tools::run(
        directory.path(),
        &format!("llvm-objdump-19 -dz {target} code.o"),
    );
    let texts = listing
        .split(">:\n")
        .skip(1)
        .map(|case| case.split_once("//").unwrap().0);
    let texts: BTreeSet<_> = texts
        .filter(|text| !text.contains(".long") && !text.contains("/*"))
        .collect();
    std::fs::write(
        directory.path().join("texts.s"),
        Vec::from_iter(texts).join("\n"),
    )
    .unwrap();

    // It reports the lines that break operand rules, and encodes the rest. `A` marks a byte
    // left to the linker, where it took a word of its own output for a symbol.
    let line = format!("llvm-mc-19 -triple=amdgcn-amd-amdhsa {target} -show-encoding texts.s");
    let encoded = String::from_utf8(tools::attempt(directory.path(), &line).stdout).unwrap();
    let parse = |(text, bytes): (&str, &str)| {
        let bytes = bytes
            .trim_end_matches(']')
            .split(',')
            .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        let words = Vec::from_iter(bytes)
            .as_chunks()
            .0
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .collect();
        (text.trim().to_owned(), words)
    };
    encoded
        .lines()
        .filter_map(|line| line.split_once("; encoding: ["))
        .filter(|(_, bytes)| !bytes.contains('A'))
        .map(parse)
        .collect()
}

/// Also returns how many words were left over.
fn decode_words(words: &[u32], lanes: usize) -> (Inst, usize) {
    let mut rest = words.iter().copied();
    let target = Target {
        isa: Isa::Gfx1100,
        wave64: lanes == 64,
    };
    (
        decode(target, 0, &mut || rest.next()).expect("the decoder read too far"),
        rest.len(),
    )
}

/// Parts of the mnemonics that are named in a violation and never run.
const NOT_MODELLED: &str = "wmma _format_ _lds_ ds_gws_ gs_reg bvh_stack ds_consume ds_append \
    ds_ordered_count condxchg32 v_cube v_mullit v_mqsad_u32 v_dot2_bf16_bf16 s_rfe s_setkill \
    s_sethalt s_sendmsghalt s_wait_event s_trap s_code_end cbranch_cdbg s_endpgm_ subvector_loop";

#[test]
fn every_opcode_decodes_as_llvm_does() {
    let cases = cases();
    for lanes in [32, 64] {
        let cases: Vec<_> = cases
            .iter()
            .copied()
            .filter(|case| lanes == 32 || case[0] >> 26 == 0x35)
            .collect();
        let mut named: BTreeSet<_> = cases
            .iter()
            .map(|words| decode_words(words, lanes).0.name)
            .collect();
        let (mut confirmed, mut runnable) = (BTreeSet::new(), BTreeSet::new());
        let mut wrong = std::collections::BTreeMap::new();
        let valid = valid_instructions(&cases, lanes);
        for (text, words) in &valid {
            let (inst, left_over) = decode_words(words, lanes);
            confirmed.insert(inst.name);
            if let (Kind::Pair(pair), Some((_, second))) = (&inst.kind, text.split_once(":: ")) {
                let name = second.split(' ').next().unwrap().replace("dual_", "");
                assert!(
                    std::ptr::eq(pair[1].op, crate::ops::vector(&name).unwrap()),
                    "{text}"
                );
            }
            let expected = print::normalise(text);
            let (actual, agrees) = if let Kind::Flow(Flow::Refuse(reason)) = &inst.kind {
                (
                    vec![inst.name.into(), reason.clone()],
                    inst.name == expected[0] && print::may_refuse(text, reason),
                )
            } else {
                runnable.insert(inst.name);
                let actual = print::tokens(&inst, lanes, words[0] >> 31 == 1);
                let compared = if print::has_operands(&inst) {
                    usize::MAX
                } else {
                    1
                };
                let agrees = left_over == 0
                    && actual
                        .iter()
                        .take(compared)
                        .eq(expected.iter().take(compared));
                (actual, agrees)
            };
            if !agrees {
                let line = format!(
                    "{:08x?}: LLVM has {text}; we have {}",
                    words,
                    actual.join(" ")
                );
                wrong.entry(expected[0].clone()).or_insert(line);
            }
        }
        assert!(
            wrong.is_empty(),
            "{} in wave{lanes}:\n{}",
            wrong.len(),
            Vec::from_iter(wrong.into_values()).join("\n")
        );
        // Wave64 changes only VOP3's mask operands, so the other encodings were left out.
        if lanes == 64 {
            continue;
        }
        named.remove("");
        assert_eq!(
            Vec::from_iter(named.difference(&confirmed)),
            [&""; 0],
            "unknown to LLVM"
        );
        for name in &named {
            let listed = NOT_MODELLED.split(' ').any(|part| name.contains(part));
            assert_eq!(runnable.contains(name), !listed, "whether {name} runs");
        }
        println!(
            "wave{lanes}: {} instructions, {} mnemonics, {} run",
            valid.len(),
            named.len(),
            runnable.len()
        );
    }
}
