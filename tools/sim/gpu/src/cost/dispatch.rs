//! How long a dispatch takes: as long as the most loaded resource needs, and at least one wave's life.

use rescl_sim_config::Model;
use rescl_sim_shader::Shape;

use super::memory::{Lines, Regions, SOURCES, Source, Traffic};
use super::time::Ends;
use super::usage::{LINE, Usage};
use super::weights::*;
use crate::engines::pm4::Generation;

/// The time that work needs of what all of a GPU's queues share.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub alus: Ends,
    pub vram: Ends,
    pub from_host: Ends,
    pub to_host: Ends,
}

impl Load {
    pub fn add(&mut self, more: &Self) {
        self.alus = self.alus + more.alus;
        self.vram = self.vram + more.vram;
        self.from_host = self.from_host + more.from_host;
        self.to_host = self.to_host + more.to_host;
    }

    pub fn moving(&mut self, gpu: &Model, source: Source, write: bool, bytes: u64) {
        let (resource, rate) = match (source.is_across_bus(), write) {
            _ if source == Source::L2 => return,
            (false, _) => (&mut self.vram, vram_rate(gpu)),
            (true, false) => (&mut self.from_host, bus_rate(gpu)),
            (true, true) => (&mut self.to_host, bus_rate(gpu)),
        };
        *resource = *resource + Ends::from(bytes) / rate;
    }

    pub fn of_memory(&self) -> Ends {
        self.vram.max(self.from_host).max(self.to_host)
    }
}

/// A length of time, and what it would be if memory cost nothing.
#[derive(Clone, Copy)]
pub struct Length {
    pub whole: Ends,
    pub instructions: Ends,
}

pub struct Estimate {
    /// Until the next dispatch can use the GPU.
    pub busy: Length,
    /// Until the last wave has ended.
    pub done: Length,
    pub load: Load,
}

/// A dispatch's place on the GPU.
pub struct Placement<'a> {
    gpu: &'a Model,
    shape: Shape,
    units: u64,
    pub waves: u64,
    /// How many waves fit at once.
    pub slots: u64,
    /// Two compute units share each.
    pub near_caches: u64,
}

impl<'a> Placement<'a> {
    pub fn new(gpu: &'a Model, xccs: u32, shape: Shape) -> Self {
        let units = u64::from(gpu.compute_units() / gpu.xccs * xccs);
        let halves = if shape.wave64 { 64 / gpu.wave_size } else { 1 };
        let by_vgprs = gpu.vgprs_per_simd / (shape.vgprs * halves).max(1);
        let of_a_unit = u64::from(gpu.simds_per_cu * by_vgprs.min(gpu.waves_per_simd));
        let lds_bytes = Generation::of(gpu).isa.traits().lds_bytes;
        let by_lds = u64::from(lds_bytes / shape.lds_bytes.max(1)).max(1) * units;
        let by_scratch = shape.scratch_groups.map_or(u64::MAX, u64::from);
        let groups = by_lds.min(by_scratch.saturating_mul(xccs.into()));
        let waves_per_group = u64::from(shape.waves_per_group);
        Self {
            gpu,
            shape,
            units,
            waves: (shape.groups * waves_per_group).max(1),
            slots: (of_a_unit * units).min(groups * waves_per_group).max(1),
            near_caches: shape.groups.clamp(1, units / 2),
        }
    }

    pub fn estimate(&self, usage: &Usage, traffic: &Traffic, regions: Regions<'_>) -> Estimate {
        let (gpu, cycle) = (self.gpu, 1000.0 / f64::from(self.gpu.engine_mhz));
        // A SIMD has 16 lanes before RDNA, and 32 since.
        let lanes = if gpu.wave_size == 64 { 16 } else { 32 };
        let passes = f64::from(if self.shape.wave64 { 64 } else { 32 } / lanes);
        let simds = self.units * u64::from(gpu.simds_per_cu);
        let alus = VECTOR_SHARE * usage.instructions * passes * cycle / simds;
        let issuing = INSTRUCTION_CYCLES * usage.instructions * cycle;

        let mut load = Load {
            alus: alus * self.units / u64::from(gpu.compute_units()),
            ..Load::default()
        };
        let mut lines = 0;
        for (write, paths) in [(false, &traffic.read), (true, &traffic.written)] {
            for (source, count) in paths.iter().flat_map(used) {
                load.moving(gpu, source, write, count * LINE);
                lines += count;
            }
        }
        let caches = Ends::from(lines * LINE) * cycle / CACHE_BYTES / self.units;

        // Each path is waited for in turn: the code, the arguments, the data.
        let [code, scalar, ..] = traffic.read.map(|lines| lines.iter().sum::<u64>());
        let reads = [code, scalar, usage.reads[0], usage.reads[1]];
        let readers = [self.near_caches, self.near_caches, self.waves, self.waves];
        let (mut waiting, mut life) = (Ends::default(), issuing / self.waves);
        for ((lines, reads), readers) in traffic.read.iter().zip(reads).zip(readers) {
            let all = mean_latency(lines) * reads / READS_IN_FLIGHT;
            waiting = waiting + all;
            life = life + slowest(used(lines)).max(all / readers);
        }
        life = life + slowest(traffic.written.iter().flat_map(used));

        let bounds = [
            load.of_memory(),
            caches,
            (issuing + waiting) / self.slots,
            longest_chain(usage, regions),
        ];
        let busy = Length {
            whole: bounds.into_iter().fold(alus, Ends::max),
            instructions: alus.max(issuing / self.slots),
        };
        let done = Length {
            whole: busy.whole.max(life),
            instructions: busy.instructions.max(issuing / self.waves),
        };
        Estimate { busy, done, load }
    }
}

pub fn used(lines: &Lines) -> impl Iterator<Item = (Source, u64)> {
    (SOURCES.into_iter().zip(*lines)).filter(|(_, count)| *count > 0)
}

fn slowest(sources: impl Iterator<Item = (Source, u64)>) -> Ends {
    let latencies = sources.map(|(source, _)| source.latency());
    latencies.fold(Ends::default(), Ends::max)
}

fn mean_latency(lines: &Lines) -> Ends {
    let each = used(lines).map(|(source, count)| source.latency() * count);
    each.sum::<Ends>() / lines.iter().sum::<u64>().max(1)
}

/// Atomics on one word take turns.
fn longest_chain(usage: &Usage, regions: Regions<'_>) -> Ends {
    let busiest = (usage.atomics.iter()).max_by_key(|(address, count)| (**count, **address));
    busiest.map_or(Ends::default(), |(address, count)| {
        let crosses = regions(*address).is_some_and(|it| it.across_bus && !it.cached);
        (if crosses { BUS_ROUND_TRIP } else { ATOMIC }) * *count
    })
}
