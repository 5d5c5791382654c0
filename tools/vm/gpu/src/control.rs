//! The commands in `RESCL_SIM_CONTROL`, which are one of the simulator's and one of the device's own.

use std::time::Duration;

use rescl_sim_gpu::engines::pm4::Switches;

/// The kernel gives its test of an IB one second.
const MOST_SDMA_DELAY_MS: u64 = 500;

#[derive(Default)]
pub struct Control {
    pub switches: Switches,
    /// How long SDMA waits before each IB.
    pub sdma_delay: Duration,
}

impl Control {
    pub fn parse(commands: &str) -> Result<Self, String> {
        let mut control = Self::default();
        for command in commands.split(';') {
            control.obey(command).ok_or_else(|| {
                format!("RESCL_SIM_CONTROL: {command:?} is neither `waive NAME` nor `sdma-delay MS` of up to {MOST_SDMA_DELAY_MS}")
            })?;
        }
        Ok(control)
    }

    fn obey(&mut self, command: &str) -> Option<()> {
        match Vec::from_iter(command.split_whitespace())[..] {
            [] => {}
            ["waive", name] => self.switches.waivers.grant(name)?,
            ["sdma-delay", text] => {
                let delay = text.parse().ok().filter(|it| *it <= MOST_SDMA_DELAY_MS)?;
                self.sdma_delay = Duration::from_millis(delay);
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waivers_and_short_delays_are_taken() {
        let control = Control::parse("waive ACCUM_OFFSET; sdma-delay 20;").unwrap();
        assert!(control.switches.waivers.accum_offset);
        assert_eq!(control.sdma_delay.as_millis(), 20);
        for bad in ["evict", "waive ALL", "sdma-delay 501", "sdma-delay"] {
            assert!(Control::parse(bad).is_err(), "{bad}");
        }
    }
}
