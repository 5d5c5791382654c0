//! Each GPU, usable or not.

use std::fs::File;

use rescl::compiler;
use rescl::hw::{self, Backend, Gpu, NoSystemSvm};

use super::{Sheet, job_timeout};

const KFD: &str = "/dev/kfd";
/// Without a GPU, the toolchain is tried for the one that the docs simulate.
const STAND_IN: &str = "gfx1100";

pub fn examine(sheet: &mut Sheet) {
    let survey = hw::survey();
    for gpu in &survey.gpus {
        sheet.heading(format_args!("\n{gpu}"));
        examine_gpu(sheet, gpu);
    }
    if survey.gpus.is_empty() {
        sheet.heading("\nNo usable GPU (`rescl run --sim gfx1100` simulates one)");
        for rejection in &survey.rejections {
            sheet.problem("GPU", rejection, rejection.remedy());
        }
        let chip = hw::CHIPS.iter().find(|chip| chip.processor == STAND_IN);
        examine_toolchain(sheet, chip.expect("it is supported"));
    } else if !survey.rejections.is_empty() {
        sheet.heading("\nLeft out");
        for rejection in &survey.rejections {
            sheet.limit("GPU", rejection, rejection.remedy());
        }
    }
}

fn examine_gpu(sheet: &mut Sheet, gpu: &Gpu) {
    let [video, system] =
        [gpu.video_memory_bytes, gpu.system_memory_bytes].map(|bytes| bytes >> 20);
    match gpu.integrated {
        true => sheet.fine(
            "Memory",
            format_args!("{system} MiB of system memory; an APU"),
        ),
        false => sheet.fine(
            "Memory",
            format_args!("{video} MiB of VRAM, {system} MiB of system memory"),
        ),
    }
    let node = gpu.node.display();
    match File::options().read(true).write(true).open(KFD) {
        Ok(_) => sheet.fine("Permissions", format_args!("{node} and {KFD} can be opened")),
        Err(error) => sheet.limit(
            "Permissions",
            format_args!("{node} can be opened, but {KFD} cannot: {error}"),
            "for system SVM or RESCL_BACKEND=kfd, join its group (usually render); in a container, pass it in",
        ),
    }
    sheet.fine("Back end", gpu.backend());
    job_timeout::examine(sheet, gpu);
    if gpu.reports_faults || gpu.backend() == Backend::Kfd {
        sheet.fine("Page faults", "are reported");
    } else {
        let reason = "are not reported, so a command that faults can end as CL_COMPLETE";
        sheet.limit("Page faults", reason, "use Linux 6.7 or later");
    }
    examine_toolchain(sheet, gpu.chip);
    sheet.fine("Buffer SVM", "coarse-grain and fine-grain");
    if gpu.host_atomics {
        sheet.fine("SVM atomics", "offered");
    } else {
        let reason = "KFD's topology in sysfs does not show PCIe atomics on the link to the CPU";
        let remedy = NoSystemSvm::NoAtomics.remedy();
        sheet.limit(
            "SVM atomics",
            reason,
            format_args!("{remedy}, and use a kernel with CONFIG_HSA_AMD"),
        );
    }
    match gpu.system_svm() {
        Ok(()) => sheet.fine("System SVM", "offered"),
        Err(reason) => sheet.limit("System SVM", reason, reason.remedy()),
    }
}

fn examine_toolchain(sheet: &mut Sheet, chip: &hw::Chip) {
    match compiler::toolchain_for(&rescl::selftest::target_of(chip)) {
        Ok(files) => sheet.fine(
            "Toolchain",
            files.map(|file| file.display().to_string()).join("\n"),
        ),
        Err(reason) => sheet.problem("Toolchain", reason, compiler::INSTALL_ADVICE),
    }
}
