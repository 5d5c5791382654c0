//! The one platform.

use super::prelude::*;
use crate::cl::svm_types::SvmType;
use crate::runtime::{Feature, FeatureKind};

pub const PROFILE: &str = "FULL_PROFILE";
pub const VERSION: &str = concat!("OpenCL 3.1 rescl ", env!("CARGO_PKG_VERSION"));
pub const NUMERIC_VERSION: cl_version = make_version(3, 1, 0);

/// Those that every device has.
fn extensions(platform: &Platform) -> impl Iterator<Item = &'static Feature> {
    let is_common = |feature: &&Feature| match platform.devices() {
        [] => feature.name == "cl_khr_icd",
        devices => devices.iter().all(|it| it.runtime.caps.has(feature.name)),
    };
    let all = Platform::features().iter();
    all.filter(|it| it.kind == FeatureKind::Extension)
        .filter(is_common)
}

pub fn names(features: impl Iterator<Item = &'static Feature>) -> Info {
    Info::text(Vec::from_iter(features.map(|it| it.name)).join(" "))
}

pub fn names_and_versions(features: impl Iterator<Item = &'static Feature>) -> Info {
    Info::list(features.map(|it| (it.name, it.version)))
}

impl Handle<Platform> {
    /// NULL stands for the only platform there is.
    pub fn get_or_default(&self) -> Result<Ref<Platform>> {
        if self.is_null() {
            Ok(Platform::get().clone())
        } else {
            self.get()
        }
    }
}

/// The parameters of a call that lists handles.
pub fn check_listing(
    room: cl_uint,
    handles: &Array<*mut c_void>,
    count: &Out<cl_uint>,
) -> Result<()> {
    ensure!(
        handles.is_null() || room > 0,
        CL_INVALID_VALUE,
        "an array is given, but num_entries is 0"
    );
    ensure!(
        !handles.is_null() || !count.is_null(),
        CL_INVALID_VALUE,
        "both outputs are NULL"
    );
    Ok(())
}

pub fn clGetPlatformIDs(
    room: cl_uint,
    platforms: Array<cl_platform_id>,
    count: Out<cl_uint>,
) -> Result<()> {
    let platform = Platform::get().raw();
    check_listing(room, &platforms, &count)?;
    // SAFETY: it has room for num_entries, which is not 0.
    unsafe { platforms.put_all(&[platform]) };
    count.put(1);
    Ok(())
}

pub fn clGetPlatformInfo(platform: Handle<Platform>, name: cl_platform_info) -> Result<Info> {
    let platform = platform.get_or_default()?;
    Ok(match name {
        CL_PLATFORM_PROFILE => Info::text(PROFILE),
        CL_PLATFORM_VERSION => Info::text(VERSION),
        CL_PLATFORM_NUMERIC_VERSION => Info::of(NUMERIC_VERSION),
        CL_PLATFORM_NAME | CL_PLATFORM_VENDOR => Info::text("rescl"),
        CL_PLATFORM_ICD_SUFFIX_KHR => Info::text("RESCL"),
        CL_PLATFORM_EXTENSIONS => names(extensions(&platform)),
        CL_PLATFORM_EXTENSIONS_WITH_VERSION => names_and_versions(extensions(&platform)),
        CL_PLATFORM_SVM_TYPE_CAPABILITIES_KHR => {
            Info::list(SvmType::offered().map(|it| it.common_capabilities(platform.devices())))
        }
        CL_PLATFORM_HOST_TIMER_RESOLUTION => Info::of::<cl_ulong>(1),
        _ => return Err(unknown_query(name)),
    })
}

/// The compiler is a child process: there is nothing to unload.
pub fn clUnloadCompiler() -> Result<()> {
    Ok(())
}

pub fn clUnloadPlatformCompiler(platform: Handle<Platform>) -> Result<()> {
    platform.get().map(drop)
}

pub fn clGetExtensionFunctionAddress(name: Text) -> Result<Address> {
    let name = name.require("func_name")?;
    let mut functions = Platform::features().iter().flat_map(|it| it.functions);
    let found = functions.find(|(own, _)| own.as_bytes() == name);
    Ok(Address(found.map_or(0, |(_, address)| address())))
}

pub fn clGetExtensionFunctionAddressForPlatform(
    platform: Handle<Platform>,
    name: Text,
) -> Result<Address> {
    platform.get()?;
    clGetExtensionFunctionAddress(name)
}
