//! `cl_khr_command_buffer` and `cl_khr_command_buffer_mutable_dispatch`.

mod commands;
mod encoding;
mod long_work;
mod memory;
mod refusals;
mod updates;
mod usm;

use crate::support::command_buffer::*;
use crate::support::*;

/// The result depends on the order, so a launch that is lost, repeated or overtaken shows.
const MIX: &str = "kernel void k(global uint *out, uint value) {
                       out[get_global_id(0)] = 3 * out[get_global_id(0)] + value;
                   }";

/// What launches of [`MIX`] with these values make of zero.
fn mixed(values: impl IntoIterator<Item = u32>) -> u32 {
    values.into_iter().fold(0, |sum, value| sum.wrapping_mul(3).wrapping_add(value))
}

/// Records a launch of one work-item for each value, which is the kernel's second argument.
fn record_each(
    buffer: &CommandBuffer,
    kernel: &Kernel,
    values: impl IntoIterator<Item = u32>,
) -> Vec<MutableCommand> {
    let launch = |value| {
        assert_eq!(Value(value).pass(kernel, 1), CL_SUCCESS);
        buffer.launch(kernel, 1)
    };
    values.into_iter().map(launch).collect()
}

/// A machine whose driver tells what it encodes.
fn logged(machine: Machine) -> Machine {
    machine.env("RESCL_LOG", "debug")
}

/// How many commands the work has encoded ahead.
fn encoded_by(work: impl FnOnce()) -> usize {
    let so_far = || -> usize {
        let log = written_to("stderr");
        let lines = log.lines().filter(|it| it.ends_with(" recorded commands"));
        lines.map(|it| it.rsplit(' ').nth(4).unwrap().parse::<usize>().unwrap()).sum()
    };
    let before = so_far();
    work();
    so_far() - before
}

fn render_node() -> Machine {
    Machine::new("gfx1100").on_render_node()
}

fn pm4_queue() -> Machine {
    Machine::new("gfx90a").on_kfd()
}

fn aql_queue() -> Machine {
    Machine::new("gfx942").on_kfd()
}

/// Runs a `fn(&Gpu)` as a test on each kind of hardware queue, in simulated time.
macro_rules! on_each_queue {
    ($body:ident) => {
        on_machines!($body {
            on_the_render_node: logged(render_node()).in_simulated_time(),
            on_a_pm4_queue: logged(pm4_queue()).in_simulated_time(),
            on_an_aql_queue: logged(aql_queue()).in_simulated_time(),
        });
    };
}
use on_each_queue;
