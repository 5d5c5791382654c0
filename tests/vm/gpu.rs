//! rescl on Linux's own amdgpu driver, over the modelled GPU.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::{Outcome, built};
use crate::support::Host;

/// The warnings of every probe, which docs/simulator/device.md explains.
const EXPLAINED: [&str; 5] = [
    "disabled ip block",
    "Poison setting is inconsistent",
    "memory partition mode query is not supported",
    "Cannot access FRU",
    "enqueued on deprecated workqueue",
];

pub struct Run {
    pub outcome: Outcome,
    /// The kernel's other warnings and errors.
    pub troubles: Vec<String>,
}

impl Run {
    #[track_caller]
    pub fn quiet(self) -> Outcome {
        assert_eq!(self.troubles, [""; 0], "{:?}", self.outcome);
        assert!(!self.outcome.stderr.contains("rescl-sim: error"), "{:?}", self.outcome);
        self.outcome.succeeded()
    }

    #[track_caller]
    fn assert_logged(&self, text: &str) {
        assert!(self.troubles.iter().any(|line| line.contains(text)), "{:#?}", self.troubles);
    }
}

/// Runs a shell script, in which `$0` is the command `rescl`.
pub fn in_guest(host: &Host, gpu: &str, script: &str) -> Run {
    let (log, mut command) = (host.path("log"), host.run(gpu));
    command.arg("--vm-log").arg(&log).args(["sh", "-c", script]).arg(built("rescl"));
    let outcome = Outcome::of(&mut command);
    let is_trouble = |line: &&str| {
        ["<0>", "<1>", "<2>", "<3>", "<4>"].iter().any(|level| line.starts_with(level))
            && !EXPLAINED.iter().any(|text| line.contains(text))
    };
    let log = fs::read_to_string(log).unwrap();
    Run { outcome, troubles: log.lines().filter(is_trouble).map(String::from).collect() }
}

/// clang takes minutes under emulation, so a run on the simulator fills the guest's cache.
pub fn build_kernels(host: &Host, script: &str) {
    let cache = built("../vm").join("cache");
    fs::create_dir_all(&cache).unwrap();
    symlink(cache, host.path("rescl")).unwrap();
    let mut command = Command::new(built("rescl"));
    command.args(["run", "--sim", "gfx90a:linux=7.2:job-timeout-ms=60000", "sh", "-c", script]);
    command.arg(built("rescl")).current_dir(host.path("work")).env("XDG_CACHE_HOME", host.path(""));
    Outcome::of(&mut command);
}

fn with_kernels(host: &Host, gpu: &str, script: &str) -> Run {
    build_kernels(host, script);
    in_guest(host, gpu, script)
}

/// `source` is from the repository's root, and the program is `./program` in the guest.
fn host_with(source: &str) -> Host {
    let (host, source) = (Host::new(), format!("{}/../{source}", env!("CARGO_MANIFEST_DIR")));
    let mut cc = Command::new("cc");
    Outcome::of(cc.args([&source, "-O1", "-lOpenCL", "-o"]).arg(host.path("work/program")))
        .succeeded();
    host
}

#[test]
fn amdgpu_passes_its_own_tests_of_rings_and_ibs() {
    let script = "cat /sys/kernel/debug/dri/0/amdgpu_test_ib
        cat /sys/class/drm/card0/device/ip_discovery/die/0/GC/0/revision
        grep gfx_target /sys/class/kfd/kfd/topology/nodes/1/properties";
    let output = in_guest(&Host::new(), "gfx90a", script).quiet().stdout;
    assert!(output.ends_with("ib ring tests passed.\n2\ngfx_target_version 90010\n"), "{output}");
}

#[test]
fn doctor_finds_everything_in_order() {
    let output = with_kernels(&Host::new(), "gfx90a", "$0 doctor").quiet().stdout;
    for line in ["gfx90a, 104 compute units", "ok       System SVM", "Nothing stands in the way"] {
        assert!(output.contains(line), "{output}");
    }
}

fn selftest(gpu: &str, backend: &str) -> String {
    let script = format!("RESCL_BACKEND={backend} $0 selftest");
    let output = with_kernels(&Host::new(), gpu, &script).quiet().stdout;
    assert!(output.contains(&format!("back end {backend}")), "{output}");
    assert!(output.contains("No step failed"), "{output}");
    output
}

#[test]
fn selftest_passes_on_the_render_node() {
    selftest("gfx90a", "drm");
}

#[test]
fn selftest_passes_on_kfd_with_every_step() {
    assert!(!selftest("gfx90a", "kfd").contains("not offered"));
}

#[test]
fn a_kernel_follows_pointers_into_its_exec_info_set() {
    let script = "RESCL_BACKEND=drm ./program && RESCL_BACKEND=kfd ./program";
    let output = with_kernels(&host_with("examples/svm_tree.c"), "gfx90a", script).quiet().stdout;
    assert_eq!(output.matches("OK: 1024 of 1024").count(), 2, "{output}");
}

#[test]
fn usm_is_reached_indirectly_and_linux_is_given_no_list_of_it() {
    let script = "RESCL_BACKEND=kfd ./program && cd /sys/kernel/tracing || exit
        echo 1 > events/amdgpu/amdgpu_bo_list_set/enable
        for more in 0 40; do
            : > trace; RESCL_BACKEND=drm \"$OLDPWD/program\" $more && grep -c amdgpu_bo_list_set trace
        done";
    let host = host_with("tests/vm/usm.c");
    build_kernels(&host, "RESCL_BACKEND=kfd ./program; RESCL_BACKEND=drm ./program");
    let output = in_guest(&host, "gfx90a", script).quiet().stdout;
    let ["OK", "OK", few, "OK", many] = Vec::from_iter(output.lines())[..] else {
        panic!("{output}")
    };
    // One submission more or less is no list of 40.
    assert!(many.parse::<u32>().unwrap() < few.parse::<u32>().unwrap() + 40, "{output}");
}

#[test]
fn a_kernel_follows_malloc_pointers_through_retry_faults() {
    let script = "cd /sys/kernel/tracing && echo 'client_id == 27' > events/amdgpu/amdgpu_iv/filter
        echo 1 > events/amdgpu/amdgpu_iv/enable
        $OLDPWD/program && grep -c amdgpu_iv trace";
    let host = host_with("examples/system_svm.c");
    build_kernels(&host, "./program");
    let output = in_guest(&host, "gfx90a", script).quiet().stdout;
    assert!(output.contains("OK: heap, stack, static and mapped memory"), "{output}");
    assert!(output.lines().last().unwrap().parse::<u32>().unwrap() >= 4, "{output}");
}
