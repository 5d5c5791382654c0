//! The shader core of the simulated GPU: it runs one compute dispatch, given as raw register
//! values, on real machine code. See docs/shader-core.md.

mod interface;

pub use interface::*;

/// The compute units of one GPU. Keep one per device: it caches decoded code between dispatches.
pub struct ShaderCore {
    chip: Chip,
}

impl ShaderCore {
    pub fn new(chip: Chip) -> Self {
        Self { chip }
    }

    /// Runs the grid and returns when no wave is left, so nothing touches a window afterwards.
    ///
    /// Work-groups are spread over the calling thread and threads that end before the call does.
    /// Several threads may call this at once.
    pub fn run(&self, _dispatch: &Dispatch<'_>) -> Result<(), Stop> {
        Err(Stop::Violation(format!(
            "no instruction of {:?} is modelled",
            self.chip.isa
        )))
    }
}
