//! The GPUs that the simulator knows, and the parser of `RESCL_SIM`.
//!
//! The syntax is `GPU[:option...][,GPU...]`, or `none` for a machine with no GPU.

mod models;

pub use models::{CacheSizes, IpVersion, MODELS, Model};

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

/// The most GPUs on one simulated machine.
pub const MAX_GPUS: usize = 16;

/// Linux 6.12's `KMS_DRIVER_MINOR`.
const NEWEST_DRM_MINOR: u64 = 61;

/// Sizes in MiB: from enough for the kernel's own share, to 1 TiB.
const MEMORY_MIB: RangeInclusive<u64> = 1..=1 << 20;

const OPTIONS: &str = "no-pcie-atomics, no-kfd, no-access, job-timeout-ms=N, drm-minor=N, \
                       gc=A.B.C, gtt-mib=N, vram-mib=N";

/// One simulated GPU: a model, and what the options made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuConfig {
    pub model: &'static Model,
    pub pcie_atomics: bool,
    /// Whether the GPU appears in KFD's topology.
    pub kfd: bool,
    /// Whether the user may open the render node.
    pub accessible: bool,
    pub job_timeout: Duration,
    pub drm_minor: u32,
    /// The GC version to report; the model's own unless `gc=` is given.
    pub gc: IpVersion,
    pub gtt_mib: u64,
    pub vram_mib: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigError {
    UnknownGpu(String),
    UnknownOption(String),
    BadValue { option: String, expected: String },
    TooManyGpus,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownGpu(name) => {
                let names: Vec<_> = MODELS.iter().map(|model| model.name).collect();
                let names = names.join(", ");
                write!(
                    f,
                    "unknown GPU {name:?}; the GPUs are: {names} (or none, by itself)"
                )
            }
            Self::UnknownOption(option) => {
                write!(f, "unknown option {option:?}; the options are: {OPTIONS}")
            }
            Self::BadValue { option, expected } => {
                write!(f, "bad value in {option:?}: expected {expected}")
            }
            Self::TooManyGpus => write!(f, "more than {MAX_GPUS} GPUs"),
        }
    }
}

impl std::error::Error for ConfigError {}

/// Parses the value of `RESCL_SIM`.
pub fn parse(text: &str) -> Result<Vec<GpuConfig>, ConfigError> {
    if text == "none" {
        return Ok(Vec::new());
    }
    if text.split(',').nth(MAX_GPUS).is_some() {
        return Err(ConfigError::TooManyGpus);
    }
    text.split(',').map(parse_gpu).collect()
}

fn parse_gpu(text: &str) -> Result<GpuConfig, ConfigError> {
    let mut words = text.split(':');
    let name = words.next().unwrap_or_default();
    let model = MODELS
        .iter()
        .find(|model| model.name == name)
        .ok_or_else(|| ConfigError::UnknownGpu(name.to_owned()))?;
    let mut gpu = GpuConfig {
        model,
        pcie_atomics: true,
        kfd: true,
        accessible: true,
        // The compute ring's default (amdgpu_device_get_job_timeout_settings).
        job_timeout: Duration::from_secs(60),
        drm_minor: NEWEST_DRM_MINOR as u32,
        gc: model.gc,
        // The kernel takes half of system memory; this is a machine with 32 GiB.
        gtt_mib: 16_384,
        vram_mib: model.vram_mib,
    };
    words.try_for_each(|option| apply(&mut gpu, option))?;
    Ok(gpu)
}

fn apply(gpu: &mut GpuConfig, option: &str) -> Result<(), ConfigError> {
    let bad = |expected: String| ConfigError::BadValue {
        option: option.to_owned(),
        expected,
    };
    let number = |value: &str, range: RangeInclusive<u64>| {
        let found = value.parse().ok().filter(|n| range.contains(n));
        found.ok_or_else(|| bad(format!("{} to {}", range.start(), range.end())))
    };
    match option.split_once('=') {
        None if option == "no-pcie-atomics" => gpu.pcie_atomics = false,
        None if option == "no-kfd" => gpu.kfd = false,
        None if option == "no-access" => gpu.accessible = false,
        Some(("job-timeout-ms", value)) => {
            gpu.job_timeout = Duration::from_millis(number(value, 1..=u32::MAX.into())?);
        }
        Some(("drm-minor", value)) => gpu.drm_minor = number(value, 0..=NEWEST_DRM_MINOR)? as u32,
        Some(("gtt-mib", value)) => gpu.gtt_mib = number(value, MEMORY_MIB)?,
        Some(("vram-mib", value)) => gpu.vram_mib = number(value, MEMORY_MIB)?,
        Some(("gc", value)) => {
            gpu.gc = ip_version(value).ok_or_else(|| bad("a version like 11.0.0".to_owned()))?;
        }
        _ => return Err(ConfigError::UnknownOption(option.to_owned())),
    }
    Ok(())
}

fn ip_version(text: &str) -> Option<IpVersion> {
    let parts: Option<Vec<u8>> = text.split('.').map(|part| part.parse().ok()).collect();
    let [major, minor, revision] = parts?.try_into().ok()?;
    Some(IpVersion::new(major, minor, revision))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn none_is_a_machine_without_gpus() {
        assert_eq!(parse("none"), Ok(Vec::new()));
    }

    #[test]
    fn options_apply_to_their_own_gpu() {
        let gpus = parse(
            "gfx1100,gfx1100:no-pcie-atomics:no-kfd:no-access:job-timeout-ms=500\
             :drm-minor=54:gc=9.4.2:gtt-mib=64:vram-mib=128",
        )
        .unwrap();
        assert_eq!(gpus[0], parse("gfx1100").unwrap()[0]);
        assert_eq!(gpus[0].job_timeout, Duration::from_secs(60));
        let expected = GpuConfig {
            model: gpus[0].model,
            pcie_atomics: false,
            kfd: false,
            accessible: false,
            job_timeout: Duration::from_millis(500),
            drm_minor: 54,
            gc: IpVersion::new(9, 4, 2),
            gtt_mib: 64,
            vram_mib: 128,
        };
        assert_eq!(gpus[1], expected);
    }

    #[test]
    fn errors_say_what_is_valid() {
        for (text, hint) in [
            ("", "gfx1100"),
            ("gfx9999", "gfx1100"),
            ("gfx1100,", "gfx1100"),
            ("none,gfx1100", "by itself"),
            ("gfx1100:fast", "no-pcie-atomics"),
            ("gfx1100:no-kfd=1", "no-kfd"),
            ("gfx1100:gtt-mib", "gtt-mib=N"),
            ("gfx1100:gtt-mib=0", "1 to"),
            ("gfx1100:drm-minor=99", "0 to 61"),
            ("gfx1100:job-timeout-ms=soon", "1 to"),
            ("gfx1100:gc=11.0", "11.0.0"),
            (&["gfx1100"; 17].join(","), "more than 16"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(hint), "{text}: {message}");
        }
    }
}
