//! What does not depend on a GPU: the kernel, the ICD loader, and whether programs find the driver.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Sheet;
use crate::{libraries, machine, opencl};

const VENDORS: &str = "/etc/OpenCL/vendors";

pub fn examine(sheet: &mut Sheet) {
    let kernel = machine::kernel_fact("osrelease");
    match machine::simulated_gpus() {
        Some(spec) => sheet.fine(
            "Kernel",
            format_args!("Linux {kernel}, with a SIMULATED amdgpu ({spec})"),
        ),
        None => match rescl_vm::modelled_gpu() {
            Some(spec) => sheet.fine(
                "Kernel",
                format_args!("Linux {kernel}, in a virtual machine with a SIMULATED GPU ({spec})"),
            ),
            None => sheet.fine("Kernel", format_args!("Linux {kernel}")),
        },
    }
    match opencl::load_loader() {
        Ok(_) => sheet.fine("ICD loader", "libOpenCL.so.1"),
        Err(reason) => sheet.problem("ICD loader", reason, opencl::LOADER_REMEDY),
    }
    match libraries::find(libraries::DRIVER) {
        Ok(driver) => {
            sheet.fine("Driver", driver.display());
            examine_registration(sheet, &driver);
        }
        Err(reason) => sheet.problem("Driver", reason, "build or install rescl again"),
    }
}

fn examine_registration(sheet: &Sheet, driver: &Path) {
    let chosen = env::var_os("OCL_ICD_VENDORS").map(PathBuf::from);
    let vendors = chosen
        .filter(|path| path.is_dir())
        .unwrap_or(VENDORS.into());
    let files = fs::read_dir(&vendors)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let ours: Vec<_> = files
        .filter(|file| file.extension() == Some("icd".as_ref()))
        .filter_map(|file| Some((library_in(&file)?, file)))
        .filter(|(library, _)| library.file_name() == Some(libraries::DRIVER.as_ref()))
        .collect();
    let remedy = "install this build (docs/using/install.md), or start programs with `rescl run`";
    if ours.is_empty() {
        let reason = format_args!(
            "no file in {} names rescl, so programs do not see it",
            vendors.display()
        );
        sheet.limit("Registration", reason, remedy);
    }
    for (library, file) in &ours {
        let fault = match library.canonicalize() {
            Ok(library) if library == driver => {
                sheet.fine("Registration", file.display());
                continue;
            }
            Err(_) if library.is_absolute() => "which is missing",
            _ => "which is another copy",
        };
        let reason = format_args!("{} names {}, {fault}", file.display(), library.display());
        sheet.limit("Registration", reason, remedy);
    }
}

/// As loaders read it: they take off a line feed, and nothing else.
fn library_in(file: &Path) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    Some(OsStr::from_bytes(bytes.split(|&byte| byte == b'\n').next()?).into())
}
