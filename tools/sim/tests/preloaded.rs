//! Runs programs under the built library. Those in `c/` hold most of the cases.

mod kfd;
mod linux;
mod streams;

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

fn built(name: &str) -> PathBuf {
    // This test is target/PROFILE/deps/NAME.
    let test = std::env::current_exe().unwrap();
    let file = test.ancestors().nth(2).unwrap().join(name);
    assert!(file.exists(), "build {} first", file.display());
    file
}

fn simulated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("LD_PRELOAD", built("librescl_sim.so"));
    command.env_remove("RESCL_SIM_JOURNAL");
    command
}

/// Gives standard output, and fails with `hint` and all output unless the command succeeds.
fn output_of(command: &mut Command, hint: &str) -> String {
    let output = command.output().expect(hint);
    let (out, err) = (&output.stdout, &output.stderr);
    let [out, err] = [out, err].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(
        output.status.success(),
        "{hint}: {}\n{out}{err}",
        output.status
    );
    out
}

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c")
}

fn kernel_headers() -> PathBuf {
    let is_6_12 = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("linux-headers-6.12") && name.ends_with("-common")
    };
    let mut installed = fs::read_dir("/usr/src").unwrap().map(|e| e.unwrap().path());
    let headers = installed.find(is_6_12);
    (headers.expect("install linux-headers-6.12.*-common")).join("include/uapi")
}

/// One of the C programs, built in a directory of its own, and the GPU of cases that take any.
struct Program(TempDir, &'static str);

impl Program {
    fn build(name: &str) -> Self {
        let program = Self(TempDir::new().unwrap(), "gfx1100");
        let mut cc = Command::new("cc");
        cc.current_dir(sources())
            .args(["-Wall", "-Werror", "-D_GNU_SOURCE", "-D__user=", "-pthread"])
            .args(name.split(' '))
            .args(["harness.c", "gpu.c", "-o"])
            .arg(program.path("cases"));
        // The rest of the kernel's own linux/ does not compile outside it.
        let (uapi, own) = (kernel_headers(), program.path("linux"));
        fs::create_dir(&own).unwrap();
        for header in ["kfd_ioctl.h", "kfd_sysfs.h"] {
            symlink(uapi.join("linux").join(header), own.join(header)).unwrap();
        }
        symlink(uapi.join("drm"), program.path("drm")).unwrap();
        cc.arg("-I")
            .arg(uapi.join("drm"))
            .arg("-I")
            .arg(program.0.path());
        if name == "libdrm.c" {
            cc.args(["-I/usr/include/libdrm", "-ldrm", "-ldrm_amdgpu"]);
        }
        output_of(&mut cc, "compiling needs gcc, libdrm-dev and libhsakmt-dev");
        program
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn case(&self, name: &str) -> Command {
        let mut command = simulated(&self.path("cases"));
        command.arg(name).current_dir(self.0.path());
        command.env("SHADERS", self.path("shaders"));
        command.env("GPU", self.1);
        command
    }

    fn run_all(&self) {
        let names = output_of(&mut Command::new(self.path("cases")), "listing the cases");
        assert!(!names.is_empty());
        let mut failures = String::new();
        for name in names.lines() {
            let output = self.case(name).output().unwrap();
            if !output.status.success() {
                let text = String::from_utf8_lossy(&output.stdout);
                failures += &format!("{name}: {}\n{text}\n", output.status);
            }
        }
        assert!(failures.is_empty(), "{failures}");
    }

    fn journal_of(&self, case: &str) -> Vec<Value> {
        let name = format!("{case} journal");
        _ = fs::remove_file(self.path(&name));
        output_of(self.case(case).env("RESCL_SIM_JOURNAL", &name), case);
        let text = fs::read_to_string(self.path(&name)).unwrap();
        let parse = |line| serde_json::from_str(line).unwrap();
        let mut journal: Vec<Value> = text.lines().map(parse).collect();
        let start = journal.remove(0);
        assert!(
            start["event"] == "start" && start["version"] == 1,
            "{start}"
        );
        journal
    }
}

#[test]
fn files_descriptors_and_processes() {
    Program::build("files.c").run_all();
}

#[test]
fn queries_bos_and_page_tables() {
    Program::build("ioctls.c").run_all();
}

#[test]
fn chips_and_kernels() {
    Program::build("chips.c").run_all();
}

#[test]
fn lifetimes() {
    Program::build("lifetimes.c").run_all();
}

#[test]
fn submissions() {
    Program::build("submit.c").run_all();
}

#[test]
fn host_memory() {
    Program::build("host.c").run_all();
}

#[test]
fn batches_and_vram() {
    Program::build("memory.c").run_all();
}

#[test]
fn injected_faults() {
    let program = Program::build("injection.c");
    program.run_all();
    let journal = program.journal_of("an_error_comes_at_its_position_if_the_call_can_have_it");
    let expected = [
        json!({"event": "inject", "what": null, "ioctl": "GEM_CLOSE", "number": 3}),
        json!({"event": "inject", "what": "ENOMEM", "ioctl": "GEM_USERPTR", "number": 4}),
        json!({"event": "inject", "what": "EINTR", "ioctl": "GEM_CREATE", "number": 5}),
    ];
    assert_eq!(events(&journal, "inject")[..3], expected.each_ref());
}

#[test]
fn shared_bos() {
    Program::build("sharing.c").run_all();
}

#[test]
fn the_clock() {
    Program::build("clock.c").run_all();
}

#[test]
fn invalidations() {
    let program = Program::build("invalidations.c");
    program.run_all();
    let strikes = || {
        let journal = program.journal_of("sixty_four_jobs_for_the_journal");
        let each = events(&journal, "invalidate").into_iter();
        each.map(|event| json!([event["job"], event["cause"]]))
            .collect::<Vec<_>>()
    };
    let first = strikes();
    assert!((6..28).contains(&first.len()), "{first:?}");
    assert_eq!(strikes(), first);
}

#[test]
fn syncobjs() {
    Program::build("syncobj.c").run_all();
}

#[test]
fn packets() {
    Program::build("packets.c").run_all();
}

#[test]
fn libdrm() {
    Program::build("libdrm.c").run_all();
}

#[test]
fn dispatches() {
    let program = Program::build("dispatch.c");
    streams::assemble(&program, "shaders.s", &["-mcpu=gfx1100"]);
    program.run_all();
    let journal = program.journal_of("a_faulting_shader_leaves_the_stream_running");
    let ids = ["global_id", "group_id", "local_id"].map(|key| &events(&journal, "fault")[0][key]);
    assert_eq!(json!(ids), json!([[1056, 0, 0], [16, 0, 0], [32, 0, 0]]));
}

fn events<'a>(journal: &'a [Value], kind: &str) -> Vec<&'a Value> {
    journal.iter().filter(|e| e["event"] == kind).collect()
}

#[test]
fn the_journal_tells_a_jobs_story() {
    let program = Program::build("submit.c");
    let mut journal = program.journal_of("a_job_keeps_what_is_removed_after_its_submission");
    journal.retain(|e| e["event"] != "packets");
    let kinds: Vec<_> = journal
        .iter()
        .map(|e| e["event"].as_str().unwrap())
        .collect();
    let story =
        "open create map create create map create map submit unmap close done close release";
    assert_eq!(kinds.join(" "), story);

    let (shared, ib) = (&journal[2]["va"], &journal[5]["va"]);
    let userptr = json!({"handle": 1, "size": 4096, "userptr": shared, "domain": "userptr",
        "mappings": [{"va": shared, "size": 4096, "flags": 6}]});
    let vram =
        json!({"handle": 2, "size": 4096, "userptr": null, "domain": "vram", "mappings": []});
    let submit = &journal[8];
    assert_eq!(
        submit["bos"].as_array().unwrap()[1..4],
        [userptr.clone(), vram, userptr]
    );
    assert_eq!(submit["ibs"], json!([{"va": ib, "bytes": 96}]));
    let unmap = json!({"event": "unmap", "file": 1, "handle": 1, "va": shared, "size": 4096,
        "busy": true});
    assert_eq!(journal[9], unmap);
    assert_eq!(journal[10]["busy"], true);
    let done = json!({"event": "done", "job": 1, "error": 0, "touched": [1, 3, 4]});
    assert_eq!(journal[11], done);
    assert_eq!(journal[12].get("busy"), None);

    let journal = program.journal_of("faults_are_recorded_and_fail_no_fence");
    let faults = events(&journal, "fault");
    let first = json!({"event": "fault", "job": 1, "address": 0x1_2345_0678_u64, "write": true,
        "cause": "unmapped"});
    assert_eq!(*faults[0], first);
    let causes: Vec<_> = faults.iter().map(|fault| &fault["cause"]).collect();
    assert_eq!(causes, ["unmapped", "unlisted", "permission"]);

    let journal = program.journal_of("a_stuck_ring_makes_its_context_guilty");
    assert_eq!(events(&journal, "done")[0]["error"], libc::ETIME);
    let journal = program.journal_of("cs_checks_its_chunks");
    assert_eq!(
        events(&journal, "violation")[1]["message"],
        "CS: unknown chunk 0x33"
    );
}

#[test]
fn rust_std_sees_the_simulated_files() {
    const NAME: &str = "rust_std_sees_the_simulated_files";
    if std::env::var_os(NAME).is_none() {
        let mut again = simulated(&std::env::current_exe().unwrap());
        again
            .args(["--exact", NAME])
            .env(NAME, "")
            .env("RESCL_SIM", "gfx1100");
        assert!(output_of(&mut again, NAME).contains("1 passed"));
        return;
    }
    let entries: Vec<_> = fs::read_dir("/dev/dri")
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let names: Vec<_> = entries.iter().map(|entry| entry.file_name()).collect();
    assert_eq!(names, ["card0", "renderD128"]);
    assert!(entries[1].file_type().unwrap().is_char_device());
    let file = fs::File::open(entries[1].path())
        .unwrap()
        .try_clone()
        .unwrap();
    for metadata in [entries[1].metadata(), file.metadata()] {
        assert_eq!(metadata.unwrap().rdev(), libc::makedev(226, 128));
    }
    let device = fs::canonicalize("/sys/dev/char/226:128/device").unwrap();
    assert_eq!(
        fs::read_to_string(device.join("vendor")).unwrap(),
        "0x1002\n"
    );
    assert!(
        fs::read_link(device.join("driver"))
            .unwrap()
            .ends_with("amdgpu")
    );
}
