//! Work-items per second on a few small kernels. The best of several runs is printed.

#![allow(
    dead_code,
    reason = "only part of the tests' support code is used here"
)]

#[path = "../tests/core/gpu.rs"]
mod gpu;
#[path = "../tests/core/program.rs"]
mod program;
#[path = "../tests/core/tools.rs"]
mod tools;

use rescl_sim_shader::Isa;
use std::time::Instant;

const ITEMS: usize = 1 << 17;

fn main() {
    let source = include_str!("throughput.cl");
    let program = program::Program::build(source, Isa::Gfx1100, 32, "-O3");
    for kernel in source
        .lines()
        .filter_map(|line| line.strip_prefix("EACH(")?.split(',').next())
    {
        print!("{kernel:14}");
        for gpu in gpu::Gpu::each_host_level(program.isa) {
            let data = gpu.buffer(&vec![0u64; ITEMS]);
            let time = |_| {
                let start = Instant::now();
                program.run(&gpu, kernel, ITEMS, 256, &[&data]);
                start.elapsed()
            };
            print!(
                "{:9.1}",
                ITEMS as f64 / (0..10).map(time).min().unwrap().as_secs_f64() / 1e6
            );
        }
        println!(" million items/s, from the slowest host level to the fastest");
    }
}
