//! The driver and the command as applications see them: through the system's ICD loader, on the
//! simulator. Each test's output and journal stay in `target/tmp/opencl/<gpu>/<test>/`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/spirv.rs"]
mod khronos;
#[macro_use]
mod support;

mod absent;
mod accuracy;
mod amd_attributes;
mod aperture;
mod atomics;
mod backends;
mod batching;
mod buffer_transfers;
mod buffers;
mod callbacks;
mod capacity;
mod chains;
mod command;
mod command_buffers;
mod compiler;
mod contexts;
mod device_addresses;
mod device_transfers;
mod events;
mod example;
mod exec_info;
mod fault_reporting;
mod faults;
mod float_atomics;
mod forecasts;
mod forking;
mod hardware_queues;
mod images;
mod integer_functions;
mod isolation;
mod kernels;
mod language;
mod large_ranges;
mod launch;
mod lifetimes;
mod long_work;
mod machines;
mod maps;
mod migration;
mod mutations;
mod other_gpus;
mod page_moves;
mod pinning;
mod pipelining;
mod pipes;
mod placement;
mod platform;
mod programs;
mod queues;
mod residency;
mod reuse;
mod scaling;
mod several_dies;
mod spirv;
mod steady_state;
mod sub_groups;
mod suggested_sizes;
mod svm;
mod system_svm;
mod traps;
mod two_gpus;
mod usm;
