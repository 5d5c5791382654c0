//! A gfx90a as a PCI device, which QEMU attaches over vfio-user. See docs/simulator/device.md.
//!
//! `pci` passes the guest's accesses to `gpu`, which has the registers and doorbells. They start
//! `queues`, whose threads run packets on the simulator's engines. Those reach `memory` through the
//! kernel's page tables, and answer through `interrupts`. `identity` has what the kernel reads first.

mod control;
mod gpu;
mod identity;
mod interrupts;
mod memory;
mod pci;
mod queues;
mod registers;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use control::Control;
use identity::{firmware, spec};

const USAGE: &str = "usage: rescl-vm-gpu firmware DIR | parameters [GPU] | serve SOCKET GPU";

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let parse = |text: &std::ffi::OsString| spec::parse(&text.to_string_lossy());
    match &arguments[..] {
        [verb, directory] if verb == "firmware" => {
            let model = spec::parse(spec::MODEL)?.model;
            firmware::write(model, Path::new(directory))?;
        }
        [verb, gpu @ ..] if verb == "parameters" && gpu.len() <= 1 => {
            let config = gpu
                .first()
                .map_or_else(|| spec::parse(spec::MODEL), parse)?;
            println!("{}", spec::parameters(&config).join(" "));
        }
        [verb, socket, gpu] if verb == "serve" => {
            let control = Control::parse(&std::env::var("RESCL_SIM_CONTROL").unwrap_or_default())?;
            pci::serve(gpu::Gpu::new(parse(gpu)?, control)?, Path::new(socket))?;
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    // A queue whose thread had died would only look like a hang.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rescl-vm-gpu: {error}");
            ExitCode::FAILURE
        }
    }
}
