//! The weights, each as its low and its high end. docs/simulator/cost.md gives the source of each,
//! and says which are only estimates. Change one for a measurement, never for a driver's sake.

use rescl_sim_config::Model;

use super::time::Ends;

const fn ns(low: f64, high: f64) -> Ends {
    Ends([low, high])
}

const fn us(low: f64, high: f64) -> Ends {
    Ends([1000.0 * low, 1000.0 * high])
}

// Memory.
pub const L2_LATENCY: Ends = ns(84.0, 144.0);
pub const VRAM_LATENCY: Ends = ns(158.0, 572.0);
/// What crossing the bus and coming back adds to an access.
pub const BUS_ROUND_TRIP: Ends = ns(400.0, 1580.0);
/// The shares of the peak rates that are reached.
const VRAM_SHARE: Ends = Ends([0.89, 0.72]);
const BUS_SHARE: Ends = Ends([0.69, 0.49]);
/// What the caches give one compute unit in a cycle.
pub const CACHE_BYTES: Ends = Ends([29.0, 22.0]);
/// One of a chain of atomics on the same word, unless it crosses the bus.
pub const ATOMIC: Ends = ns(1.0, 10.0);
/// The rate of CP DMA and of one SDMA engine.
pub const DMA_RATE: Ends = Ends([100.0, 40.0]);

// Shaders.
/// The share of instructions that take the vector ALU. Others are issued beside those.
pub const VECTOR_SHARE: Ends = Ends([0.5, 1.0]);
/// From one instruction of a wave to its next.
pub const INSTRUCTION_CYCLES: Ends = Ends([4.0, 6.0]);
/// How many reads a wave has under way when it waits.
pub const READS_IN_FLIGHT: Ends = Ends([4.0, 1.0]);

// Engines.
pub const PACKET: Ends = ns(15.0, 50.0);
pub const DWORD: Ends = ns(1.0, 4.0);
pub const DISPATCH: Ends = ns(100.0, 250.0);
/// Learning that the last wave has ended, for a drain or an event at the end of the pipe.
pub const DRAIN: Ends = ns(100.0, 300.0);
/// Invalidating any of the caches before L2.
pub const NEAR_CACHES: Ends = ns(100.0, 300.0);
/// Invalidating L2, or writing it back.
pub const L2_FLUSH: Ends = ns(200.0, 1500.0);
/// What an AQL packet costs beyond the PM4 that would do the same.
pub const AQL_PACKET: Ends = us(0.0, 2.0);
pub const SDMA_START: Ends = us(0.5, 3.0);
/// The packets that Linux puts before a job, such as the HDP flush.
pub const JOB: Ends = us(0.5, 2.0);

// Between the host and the GPU.
pub const DOORBELL: Ends = us(2.0, 6.0);
pub const INTERRUPT: Ends = us(1.0, 4.0);
pub const WAKE_UP: Ends = us(1.3, 4.0);

// Linux.
pub const SYSTEM_CALL: Ends = ns(80.0, 500.0);
const SUBMISSION: Ends = us(3.0, 15.0);
pub const LIST_ENTRY: Ends = ns(50.0, 300.0);
pub const PAGE_WALK: Ends = ns(10.0, 100.0);
/// Allocating and clearing a page of system memory.
pub const NEW_PAGE: Ends = ns(200.0, 1000.0);
const BO: Ends = us(2.0, 10.0);
/// With its flush of the TLB.
const PAGE_TABLE_UPDATE: Ends = us(3.0, 30.0);
const QUEUE: Ends = us(100.0, 2000.0);
pub const RETRY_FAULT: Ends = us(15.0, 60.0);

/// What an ioctl costs beyond the system call, and as what it is counted.
pub fn of_ioctl(name: &str) -> Option<(&'static str, Ends)> {
    Some(match name {
        "CS" => ("submissions", SUBMISSION),
        "GEM_CREATE" | "GEM_USERPTR" | "ALLOC_MEMORY_OF_GPU" => ("bos_made", BO),
        "GEM_CLOSE" | "FREE_MEMORY_OF_GPU" => ("bos_freed", BO),
        "GEM_VA" | "MAP_MEMORY_TO_GPU" | "UNMAP_MEMORY_FROM_GPU" | "SVM" => {
            ("page_table_updates", PAGE_TABLE_UPDATE)
        }
        "CREATE_QUEUE" | "UPDATE_QUEUE" | "DESTROY_QUEUE" => ("queue_changes", QUEUE),
        _ => return None,
    })
}

pub fn vram_rate(gpu: &Model) -> Ends {
    // Transfers for each tick of the clock that Linux reports, by AMDGPU_VRAM_TYPE_*.
    let transfers = match gpu.vram_type {
        9 => 16,
        _ if gpu.apu => 8,
        _ if gpu.xccs > 1 => 4,
        _ => 2,
    };
    VRAM_SHARE * (f64::from(gpu.memory_mhz * transfers * gpu.vram_bit_width / 8) / 1000.0)
}

/// Of 16 lanes, in each direction.
pub fn bus_rate(gpu: &Model) -> Ends {
    BUS_SHARE * (15.75 * 2_f64.powi(gpu.pcie_generation.cast_signed() - 3))
}

/// Linux does not report the size for every chip.
pub fn l2_bytes(gpu: &Model) -> u64 {
    match gpu.cache_kib.l2 {
        0 => u64::from(gpu.xccs) * (4 << 20),
        kib => u64::from(kib) << 10,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_rates_are_those_of_the_products() {
        let peaks = [
            ("gfx900", 484.0),
            ("gfx90a", 1638.0),
            ("gfx942", 5325.0),
            ("gfx1030", 512.0),
            ("gfx1100", 960.0),
            ("gfx1151", 256.0),
        ];
        for (name, peak) in peaks {
            let gpu = rescl_sim_config::parse(name).unwrap()[0].model;
            let share = (vram_rate(gpu) / VRAM_SHARE / peak).0[0];
            assert!((0.99..1.01).contains(&share), "{name}: {share}");
        }
    }
}
