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
    run_script(host, host.run(gpu), script)
}

fn run_script(host: &Host, mut command: Command, script: &str) -> Run {
    let log = host.path("log");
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
    build_kernels_for(host, "gfx90a", script);
}

fn build_kernels_for(host: &Host, gpu: &str, script: &str) {
    let cache = built("../vm").join("cache");
    fs::create_dir_all(&cache).unwrap();
    symlink(cache, host.path("rescl")).unwrap();
    let mut command = Command::new(built("rescl"));
    let machine = format!("{gpu}:linux=7.2:job-timeout-ms=60000");
    command.args(["run", "--sim", &machine, "sh", "-c", script]);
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
        \"$OLDPWD/program\" && grep -c amdgpu_iv trace";
    let host = host_with("examples/system_svm.c");
    build_kernels(&host, "./program");
    let output = in_guest(&host, "gfx90a", script).quiet().stdout;
    assert!(output.contains("OK: heap, stack, static and mapped memory"), "{output}");
    assert!(output.lines().last().unwrap().parse::<u32>().unwrap() >= 4, "{output}");
}

/// Runs a case of stops.c, after a command that may come before it.
fn stops(gpu: &str, backend: &str, before: &str, case: &str) -> Run {
    let host = host_with("tests/vm/stops.c");
    let builds = format!("./program save; ./program wild; {before} ./program undeclared");
    build_kernels(&host, &format!("export RESCL_BACKEND={backend}; {builds}"));
    in_guest(&host, gpu, &format!("RESCL_BACKEND={backend} {before} ./program {case}"))
}

#[test]
fn an_undeclared_pointer_is_reported_through_linuxs_fault_path() {
    for backend in ["drm", "kfd"] {
        let run = stops("gfx90a", backend, "$0 run --check", "undeclared");
        let Outcome { stdout, stderr, .. } = &run.outcome;
        let target =
            stdout.strip_prefix("target 0x").and_then(|it| it.strip_suffix("\nstatus -5\n"));
        let target = target.unwrap_or_else(|| panic!("{:?}", run.outcome));
        run.assert_logged(&format!("in page starting at address 0x0000{target}"));
        assert!(stderr.contains("error[undeclared-access]: kernel `follow`"), "{stderr}");
        assert!(
            stderr.contains(&format!("add 0x{target} to CL_KERNEL_EXEC_INFO_SVM_PTRS")),
            "{stderr}"
        );
    }
}

#[test]
fn a_wild_write_loses_only_its_context_and_is_never_called_a_read() {
    for (backend, verbs) in [("drm", &["wrote"][..]), ("kfd", &["wrote", "accessed"])] {
        let run = stops("gfx90a", backend, "", "wild");
        run.assert_logged("in page starting at address 0x0000000123456000");
        let Outcome { stdout, stderr, .. } = run.outcome.succeeded();
        assert_eq!(stdout, "status -5\nstatus 0\n");
        let is_told = |verb| stderr.contains(&format!("`follow` {verb} an address that is in no"));
        assert!(verbs.iter().any(is_told), "{stderr}");
    }
}

#[test]
fn linux_resets_the_ring_of_an_endless_kernel() {
    let run = stops("gfx90a:job-timeout-ms=2000", "drm", "", "endless");
    run.assert_logged("reset succeeded");
    let outcome = run.outcome.succeeded();
    assert_eq!(outcome.stdout, "status -5\nstatus 0\n");
    assert!(outcome.stderr.contains("ran past the kernel's job time-out"), "{outcome:?}");
}

#[test]
fn a_running_kernel_survives_preemption_and_the_copying_of_its_page() {
    assert_eq!(stops("gfx90a", "kfd", "", "moved").quiet().stdout, "status 0\nstatus 0\n");
}

#[test]
fn a_small_bar_and_a_bus_without_atomics_do_for_coarse_grain_svm() {
    let (host, gpu) = (host_with("examples/svm_tree.c"), "gfx90a:small-bar:no-pcie-atomics");
    let script = "RESCL_BACKEND=drm ./program && RESCL_BACKEND=kfd ./program &&
        RESCL_CLANG=/no/clang $0 doctor; cat /sys/class/drm/card0/device/mem_info_vis_vram_total";
    build_kernels_for(&host, gpu, script);
    let output = in_guest(&host, gpu, script).quiet().stdout;
    assert_eq!(output.matches("OK: 1024 of 1024").count(), 2, "{output}");
    assert!(output.contains("carries no atomics") && output.ends_with("\n268435456\n"), "{output}");
}

#[test]
fn kfd_is_not_used_before_sdma_has_cleared_the_page_directory() {
    let (host, script) = (host_with("examples/svm_tree.c"), "RESCL_BACKEND=kfd ./program");
    build_kernels(&host, script);
    let mut command = host.run("gfx90a");
    command.env("RESCL_SIM_CONTROL", "sdma-delay 400");
    let run = run_script(&host, command, script);
    assert!(run.quiet().stdout.contains("OK: 1024 of 1024"));
}
