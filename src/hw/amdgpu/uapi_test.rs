//! Checks every size, offset, constant and ioctl number against the kernel's headers.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::{kfd, uapi};

fn kernel_header(name: &str) -> PathBuf {
    let trees = std::fs::read_dir("/usr/src").into_iter().flatten();
    trees
        .map(|tree| tree.unwrap())
        .filter(|tree| {
            tree.file_name()
                .to_string_lossy()
                .starts_with("linux-headers-6.12")
        })
        .map(|tree| tree.path().join("include/uapi").join(name))
        .find(|header| header.exists())
        .expect("install linux-headers-6.12.*-common")
}

fn compile_assertions(header: &Path, facts: &[(String, u64)]) -> Output {
    let mut source = String::from("#include <stddef.h>\n");
    for (expression, value) in facts {
        let claim = format!("{expression} == {value}");
        writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
    }
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, source).unwrap();
    Command::new("cc")
        // kfd_ioctl.h wants drm/drm.h.
        .arg("-idirafter")
        .arg(header.ancestors().nth(2).unwrap())
        .args(["-fsyntax-only", "-D__user=", "-include"])
        .arg(header)
        .arg(file.path())
        .output()
        .expect("install gcc")
}

#[test]
fn uapi_matches_the_kernel_header() {
    let mut facts = uapi::layouts();
    let named = uapi::CONSTANTS.iter().chain(uapi::REQUESTS);
    facts.extend(named.map(|(name, value)| (name.to_string(), *value)));
    // `reply` reads from the start of the union.
    for (union, member) in [
        ("gem_create", "handle"),
        ("gem_mmap", "addr_ptr"),
        ("ctx", "alloc.ctx_id"),
        ("ctx", "state.flags"),
        ("cs", "handle"),
        ("wait_cs", "status"),
    ] {
        facts.push((
            format!("offsetof(union drm_amdgpu_{union}, out.{member})"),
            0,
        ));
    }
    assert_facts(&kernel_header("drm/amdgpu_drm.h"), facts);
}

#[test]
fn kfd_uapi_matches_the_kernel_header() {
    let mut facts = kfd::uapi::layouts();
    let named = kfd::uapi::CONSTANTS.iter().chain(kfd::uapi::REQUESTS);
    facts.extend(named.map(|(name, value)| (name.to_string(), *value)));
    // The flag in the sign bit is an `int` there.
    let unsigned = |(name, value)| (format!("(unsigned)({name})"), value);
    let facts = facts.into_iter().map(unsigned).collect();
    assert_facts(&kernel_header("linux/kfd_ioctl.h"), facts);
}

#[test]
fn kfd_ring_packets_match_the_kernel_headers() {
    use kfd::packets::*;
    let indirect = "PACKET3(PACKET3_INDIRECT_BUFFER, 2)";
    let common = [
        (indirect, INDIRECT_BUFFER),
        ("INDIRECT_BUFFER_VALID", INDIRECT_BUFFER_VALID),
        ("PACKET3(PACKET3_RELEASE_MEM, 6)", RELEASE_MEM),
        ("PACKET3(PACKET3_NOP, 0x3fff)", PADDING),
    ];
    let gfx9 = [
        ("EVENT_TYPE(0x14) | EVENT_INDEX(5)", END_OF_PIPE),
        (
            "EOP_TCL1_ACTION_EN | EOP_TC_ACTION_EN | EOP_TC_MD_ACTION_EN | EOP_TC_WB_ACTION_EN",
            GFX9_WRITE_BACK,
        ),
        ("DATA_SEL(2)", WRITE_64_BITS),
        ("INT_SEL(2)", INTERRUPT_AFTER_WRITE),
    ];
    let gcr =
        ["SEQ", "GL2_WB", "GLM_INV", "GLM_WB"].map(|bit| format!("PACKET3_RELEASE_MEM_GCR_{bit}"));
    let later = [
        (&*gcr.join(" | "), GCR_WRITE_BACK),
        ("PACKET3_RELEASE_MEM_DATA_SEL(2)", WRITE_64_BITS),
        ("PACKET3_RELEASE_MEM_INT_SEL(2)", INTERRUPT_AFTER_WRITE),
    ];
    for (header, own) in [("soc15d.h", &gfx9[..]), ("nvd.h", &later)] {
        let fact = |&(name, value): &(&str, u32)| (format!("(unsigned)({name})"), value.into());
        let facts = common.iter().chain(own).map(fact).collect();
        assert_facts(
            &crate::hw::amdgpu_headers().join("amdgpu").join(header),
            facts,
        );
    }
}

fn assert_facts(header: &Path, mut facts: Vec<(String, u64)>) {
    let output = compile_assertions(header, &facts);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");

    facts[0].1 += 1;
    assert!(!compile_assertions(header, &facts).status.success());
}
