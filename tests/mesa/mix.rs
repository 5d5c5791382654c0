//! Building and running the programs that share the kernel of `programs/mix.h`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::common::Outcome;
use crate::outside::{simulated, work_directory};

pub const CLOVER: &str = "libMesaOpenCL.so.1";
/// The last line of a program whose answers are the CPU's.
pub const RIGHT: &str = "4736 words are right\n";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("mesa/programs").join(name)
}

fn build(tool: &str, options: &[&str], name: &str) -> String {
    let output = work_directory().join(format!("mesa-{name}.out"));
    Outcome::of(Command::new(tool).arg(source(name)).args(options).arg("-o").arg(&output))
        .succeeded();
    output.into_os_string().into_string().unwrap()
}

fn build_c(name: &str, library: &str) -> String {
    build("cc", &["-std=c11", "-Wall", "-Wextra", "-Werror", library], name)
}

/// The OpenCL program, on rescl unless `icd` names another driver.
pub fn opencl(gpu: &str, icd: Option<&str>) -> Command {
    static PROGRAM: LazyLock<String> = LazyLock::new(|| build_c("opencl.c", "-lOpenCL"));
    let mut command = simulated(gpu, icd, &PROGRAM);
    command.arg(source("mix.cl"));
    command
}

/// The Vulkan program, on RADV.
pub fn vulkan(gpu: &str, wave_size: u32) -> Command {
    static PROGRAM: LazyLock<String> = LazyLock::new(|| build_c("vulkan.c", "-lvulkan"));
    static SHADER: LazyLock<String> =
        LazyLock::new(|| build("glslangValidator", &["--target-env", "vulkan1.1"], "mix.comp"));
    let mut command = simulated(gpu, None, &PROGRAM);
    command.arg(&*SHADER).arg(wave_size.to_string());
    let driver = format!("/usr/share/vulkan/icd.d/radeon_icd.{}.json", std::env::consts::ARCH);
    // Mesa's layer for choosing among GPUs would look for a display.
    command.env("VK_ICD_FILENAMES", driver).env("NODEVICE_SELECT", "1");
    command
}
