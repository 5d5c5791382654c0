//! The reader of SPIR-V on damaged and on vast modules, and the code that it leads to.

use std::io::Write;
use std::process::Stdio;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::generated_code::{disassemble, listing_of};
use super::*;
use crate::compiler::tools::Form;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/programs");
const START: &str = "OpCapability Kernel\nOpMemoryModel Physical64 OpenCL
    %void = OpTypeVoid\n%bool = OpTypeBool\n%t0 = OpTypeInt 32 0\n%c0 = OpConstant %t0 2
    %true = OpConstantTrue %bool\n%signature = OpTypeFunction %void\n";

fn module_of(text: &str, command: &[&str]) -> Vec<u8> {
    let directory = TempDir::new().unwrap();
    write_file(&directory.path().join("text"), text);
    let status = Command::new(command[0])
        .args(&command[1..])
        .current_dir(&directory)
        .status();
    assert!(
        status
            .expect("install clang-15, llvm-spirv-15 and spirv-tools")
            .success()
    );
    fs::read(directory.path().join("module")).unwrap()
}

fn translated(source: &str, option: &str) -> Vec<u8> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/to-spirv");
    module_of(source, &[script, "text", "module", "-cl-std=CL2.0", option])
}

fn assembled(text: &str) -> Vec<u8> {
    module_of(
        text,
        &["spirv-as", "--target-env", "spv1.5", "text", "-o", "module"],
    )
}

fn ir_of(bytes: &[u8], keeps_lines: bool) -> Result<Vec<u8>, String> {
    let mut target = gfx1100();
    let more = "cl_khr_subgroup_ballot cl_khr_subgroup_clustered_reduce cl_khr_subgroup_rotate \
        cl_khr_subgroup_non_uniform_arithmetic cl_khr_subgroup_non_uniform_vote cl_khr_subgroup_shuffle \
        cl_ext_float_atomics cl_khr_extended_bit_ops cl_khr_integer_dot_product";
    target.extensions.extend(more.split(' '));
    target.features.push("__opencl_c_pipes");
    let (toolchain, module) = (real_toolchain(), Spirv::new(bytes)?);
    let (steps, options) = (UNCACHED.steps(&toolchain, &target), Options::default());
    Ok(UNCACHED
        .read_spirv(
            &steps,
            &module,
            &options,
            Form::Text,
            keeps_lines,
            &mut String::new(),
        )?
        .0)
}

/// LLVM's assembler checks types, dominance, intrinsics and debug information.
#[track_caller]
fn assert_valid(ir: &[u8]) {
    let clang = real_toolchain().front_end.path.canonicalize().unwrap();
    let mut assembler = Command::new(clang.with_file_name("llvm-as"));
    let mut child = assembler
        .arg("--disable-output")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(ir).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Small modules that have most kinds of instruction between them.
fn corpus() -> Vec<Vec<u32>> {
    const OPAQUE: &str = "kernel void k(global float4 *out, read_only image2d_array_t a, sampler_t s,
            write_only image3d_t b, read_only image2d_depth_t c, read_only pipe int p, local int *near) {
        const sampler_t own = CLK_FILTER_LINEAR;
        int x = *near;
        reserve_id_t it = work_group_reserve_read_pipe(p, 2);
        if (is_valid_reserve_id(it) && read_pipe(p, it, 1, &x) && read_pipe(p, &x)) commit_read_pipe(p, it);
        *out = read_imagef(a, s, *out) + read_imagef(c, own, out->xy) + get_image_channel_order(c);
        write_imagei(b, get_image_dim(b), printf(\"%d %f\", x, out->x));
    }";
    let read = |name| fs::read_to_string(Path::new(PROGRAMS).join(name)).unwrap();
    let source = read("spirv.cl");
    let mut parts = source.split("\nkernel ");
    let common = parts.next().unwrap().replace(
        "__attribute__((noinline))",
        "static __attribute__((noinline))",
    );
    let sources = parts
        .map(|it| format!("{common}\nkernel {it}"))
        .chain([OPAQUE.into()]);
    let modules = sources
        .zip(["-O1", "-g"].into_iter().cycle())
        .map(|(source, option)| translated(&source, option));
    let words = |bytes: Vec<u8>| {
        Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)))
    };
    modules
        .chain(["spirv.spvasm", "extensions.spvasm"].map(|it| assembled(&read(it))))
        .map(words)
        .collect()
}

/// Changes one instruction, mostly so that the module can still be split into instructions.
fn mutate(
    words: &mut Vec<u32>,
    (kind, which, other, place, number): (u8, Index, Index, Index, u32),
) {
    let next = |&at: &usize| Some(at + (*words.get(at)? as usize >> 16).max(1));
    let bounds =
        Vec::from_iter(std::iter::successors(Some(5), next).take_while(|&at| at <= words.len()));
    if bounds.len() < 2 {
        return;
    }
    let [range, other] = [which, other]
        .map(|it| it.index(bounds.len() - 1))
        .map(|at| bounds[at]..bounds[at + 1]);
    let word = (range.start + 1 + place.index(range.len())).min(range.end - 1);
    match kind {
        0 => words[word] = number,
        1 => words[word] = number % 20,
        2 => words[word] = words[word].wrapping_add(number % 7).wrapping_sub(3),
        3 => words[word] = words[(other.start + number as usize % 3).min(other.end - 1)],
        4 => words[range.start] = words[range.start] & !0xffff | (number % 404),
        5 => words[range.start] = words[range.start].wrapping_add(number % 9).wrapping_sub(4),
        6 => drop(words.drain(range)),
        7 => {
            words.remove(word);
            words[range.start - usize::from(range.len() == 1)] -= u32::from(range.len() > 1) << 16;
        }
        _ => {
            let moved = Vec::from_iter(words.drain(range));
            let at = other.start.min(words.len());
            words.splice(at..at, moved);
        }
    }
}

fn fuzz(cases: usize) {
    let (corpus, mut runner) = (corpus(), TestRunner::new(seeded()));
    let bytes = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
    let originals = corpus
        .iter()
        .map(|it| [false, true].map(|keeps_lines| ir_of(&bytes(it), keeps_lines).unwrap()));
    let originals = Vec::from_iter(originals);
    originals.iter().for_each(|it| assert_valid(&it[1]));
    let mutations = prop::collection::vec(
        (
            0..9u8,
            any::<Index>(),
            any::<Index>(),
            any::<Index>(),
            any::<u32>(),
        ),
        1..3,
    );
    let (mut refused, mut verified) = (0, 0);
    for case in 0..cases {
        let (index, keeps_lines) = (case % corpus.len(), case % 5 == 0);
        let mut words = corpus[index].clone();
        for mutation in
            prop::strategy::ValueTree::current(&mutations.new_tree(&mut runner).unwrap())
        {
            mutate(&mut words, mutation);
        }
        match ir_of(&bytes(&words), keeps_lines) {
            Ok(ir) if ir == originals[index][usize::from(keeps_lines)] => {}
            Ok(ir) => {
                assert_valid(&ir);
                verified += 1;
            }
            Err(reason) => {
                assert!(
                    reason.contains(" at offset 0x") || reason.contains("OpMemoryModel"),
                    "{reason}"
                );
                refused += 1;
            }
        }
    }
    println!(
        "of {cases} damaged modules, {refused} were refused, and {verified} gave other IR that is valid"
    );
    assert!(refused > cases / 4 && verified > cases / 50);
}

#[test]
fn a_damaged_module_is_refused_by_its_instruction_or_gives_valid_ir() {
    fuzz(600);
}

#[test]
#[ignore = "takes minutes; `make test-spirv` runs it"]
fn so_do_many_more() {
    fuzz(30_000);
}

#[test]
fn a_small_module_cannot_ask_for_vast_work() {
    let chain = |count: usize, link: fn(usize, usize) -> String| {
        String::from_iter((1..=count).map(|n| link(n, n - 1)))
    };
    let doubling = chain(30, |n, m| {
        format!("%t{n} = OpTypeArray %t{m} %c0\n%c{n} = OpConstantComposite %t{n} %c{m} %c{m}\n")
    });
    let variable = "%p = OpTypePointer CrossWorkgroup %t30\n%v = OpVariable %p CrossWorkgroup %c30";
    let cases = [
        (doubling.clone() + variable, "grows past its limit"),
        (
            doubling + "%f = OpTypeFunction %t30",
            "more members than the limit",
        ),
        (
            chain(300, |n, m| format!("%t{n} = OpTypeStruct %t{m}\n")),
            "nested deeper",
        ),
        (
            chain(60, |n, m| format!("%t{n} = OpTypeStruct %t{m} %t{m}\n")),
            "larger than the limit",
        ),
    ];
    for (text, reason) in cases {
        let refusal = ir_of(&assembled(&[START, &text].concat()), false).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn long_chains_need_little_stack() {
    const LENGTH: usize = 20_000;
    let constants =
        (1..LENGTH).map(|n| format!("%c{n} = OpSpecConstantOp %t0 IAdd %c{} %c0\n", n - 1));
    let blocks = (0..LENGTH).map(|n| {
        format!(
            "%b{n} = OpLabel\nOpBranchConditional %true %b{} %b1\n",
            n + 1
        )
    });
    let module = assembled(&format!(
        "{START}{}%f = OpFunction %void None %signature\n{}%b{LENGTH} = OpLabel\nOpReturn\nOpFunctionEnd",
        String::from_iter(constants),
        String::from_iter(blocks)
    ));
    let thread = std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(move || ir_of(&module, false));
    assert!(thread.unwrap().join().unwrap().unwrap().len() > 30 * LENGTH);
}

#[test]
fn the_code_is_as_good_as_from_source() {
    const SOURCE: &str = "typedef struct { float scale; int shift; } S;
        kernel void k(global float *restrict out, constant float *weights, local float *shared, S s) {
            size_t id = get_local_id(0);
            shared[id] = out[get_global_id(0)] * s.scale;
            barrier(CLK_LOCAL_MEM_FENCE);
            float sum = 0;
            for (int i = 0; i < 4; i++) sum += shared[id + i + s.shift] * weights[i];
            out[get_global_id(0)] = sqrt(sum) / s.scale;
        }";
    let expected = disassemble(SOURCE, "-cl-std=CL2.0").lines().count();
    for option in ["-O0", "-O2"] {
        let module = Spirv::new(&translated(SOURCE, option)).unwrap();
        let listing = listing_of(&success(UNCACHED.build_spirv(
            &module,
            &Options::default(),
            &gfx1100(),
        )));
        let has = |word| listing.contains(word);
        assert!(
            has("ds_load")
                && has("s_load")
                && !has("flat_")
                && !has("scratch_")
                && !has("s_swappc"),
            "{listing}"
        );
        assert!(
            listing.lines().count() <= expected + 2,
            "{expected} lines from source:\n{listing}"
        );
    }
}
