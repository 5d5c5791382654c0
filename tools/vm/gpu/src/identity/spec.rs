//! The options of the GPU, which are some of the simulator's, and the parameters that they give amdgpu.

use rescl_sim_config::GpuConfig;

pub const MODEL: &str = "gfx90a";

const OPTIONS: [&str; 7] = [
    "vram-mib",
    "gtt-mib",
    "job-timeout-ms",
    "small-bar",
    "no-pcie-atomics",
    "noretry",
    "no-compute-ring",
];

/// The guest spends 16 MiB of its RAM on describing each GiB of VRAM. Shaders are far slower than
/// a card's, so the kernel's 2 s for a job would not do.
const DEFAULTS: &str = "vram-mib=2048:job-timeout-ms=60000";

/// MC_VM_FB_LOCATION counts in these.
const VRAM_STEP_MIB: u64 = 16;
const LEAST_VRAM_MIB: u64 = 64;

/// `gtt_mib` is 0 unless the option is given.
pub fn parse(text: &str) -> Result<GpuConfig, String> {
    let mut words = text.split(':');
    if words.next() != Some(MODEL) || text.contains(',') {
        return Err(format!("the device is one {MODEL}, and cannot be {text:?}"));
    }
    let names: Vec<_> = words.filter_map(|word| word.split('=').next()).collect();
    if let Some(name) = names.iter().find(|name| !OPTIONS.contains(name)) {
        let known = OPTIONS.join(", ");
        return Err(format!("the device has no option {name:?}; it has {known}"));
    }
    let whole = format!("{MODEL}:{DEFAULTS}{}", &text[MODEL.len()..]);
    let mut config = (rescl_sim_config::parse(&whole).map_err(|it| it.to_string())?).remove(0);
    if config.vram_mib < LEAST_VRAM_MIB || !config.vram_mib.is_multiple_of(VRAM_STEP_MIB) {
        return Err(format!(
            "vram-mib must be a multiple of {VRAM_STEP_MIB}, and at least {LEAST_VRAM_MIB}"
        ));
    }
    if !names.contains(&"gtt-mib") {
        config.gtt_mib = 0;
    }
    Ok(config)
}

/// docs/simulator/device.md gives the reason for each.
pub fn parameters(config: &GpuConfig) -> Vec<String> {
    let timeout = config.job_timeout.as_millis();
    let mut all = ["fw_load_type=0", "ip_block_mask=0x1f", "rebar=0"]
        .map(String::from)
        .to_vec();
    all.push(format!("lockup_timeout={timeout}"));
    all.extend(config.retry.then(|| "noretry=0".into()));
    all.extend((!config.compute_rings).then(|| "num_kcq=0".into()));
    all.extend((config.gtt_mib != 0).then(|| format!("gttsize={}", config.gtt_mib)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_replace_the_defaults_and_become_parameters() {
        let plain = parse("gfx90a").unwrap();
        assert_eq!(plain.vram_mib, 2048);
        assert_eq!(parameters(&plain).last().unwrap(), "lockup_timeout=60000");
        let config = parse("gfx90a:vram-mib=512:job-timeout-ms=500:noretry=0:gtt-mib=256").unwrap();
        assert_eq!(config.vram_mib, 512);
        let expected = ["lockup_timeout=500", "noretry=0", "gttsize=256"];
        assert_eq!(parameters(&config)[3..], expected);
    }

    #[test]
    fn what_the_device_cannot_be_is_refused() {
        for (text, why) in [
            ("gfx1100", "is one gfx90a"),
            ("gfx90a:small-bar,gfx90a", "is one gfx90a"),
            ("gfx90a:sriov", "no option \"sriov\""),
            ("gfx90a:vram-mib=100", "multiple of 16"),
            ("gfx90a:vram-mib=x", "vram-mib"),
        ] {
            assert!(parse(text).unwrap_err().contains(why), "{text}");
        }
    }
}
