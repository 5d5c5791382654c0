//! QEMU's command line. It names every file by a link in the run's directory, so it quotes nothing.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::about;
use crate::watch::Helper;

// The names in the run's directory.
pub const HOME: &str = "home";
pub const LOG: &str = "log";
pub const SNAPSHOT: &str = "snapshot";
pub const GPU_SOCKET: &str = "gpu";
// These are also the tags of their shares.
pub const WORK: &str = "work";
pub const CACHE: &str = "cache";
pub const EXCHANGE: &str = "exchange";

const LIBRARIES: &str = "home/qemu/usr/lib/x86_64-linux-gnu";

/// With one processor, QEMU's atomic instructions would not be atomic for the GPU. The shares are
/// 9p, because QEMU keeps running its old translations of code pages that virtiofsd has refilled.
/// The chipset is the old one, since there Linux believes a device that says it has PCIe atomics.
const MACHINE: &str = "
    -L home/qemu/usr/share/qemu -L home/qemu/usr/share/seabios
    -nodefaults -no-user-config -display none -no-reboot
    -accel tcg,thread=multi -cpu Nehalem,+rdrand -smp 2
    -machine pc,memory-backend=ram,i8042=off,usb=off,vmport=off,smm=off
    -global i440FX-pcihost.pci-hole64-size=256G
    -global migration.mapped-ram=on
    -kernel home/vmlinux -initrd home/initramfs
    -device virtio-serial-pci,max_ports=2
    -chardev file,id=log,path=log,append=on -device virtconsole,chardev=log
    -device virtserialport,id=port,chardev=agent";

pub const RAM: &str = "id=ram,size=4G";

const KERNEL: &str = "console=hvc0 console_msg_format=syslog loglevel=8 printk.devkmsg=on \
    oops=panic panic=-1 mitigations=off init_on_alloc=0 cryptomgr.notests no_timer_check \
    tsc=reliable nowatchdog";

/// What a guest that saves a snapshot and one that restores it have in common.
pub fn arguments(parameters: &[String]) -> Vec<String> {
    let mut arguments: Vec<_> = MACHINE.split_whitespace().map(String::from).collect();
    for (tag, path) in [
        ("root", "/,readonly=on"),
        (WORK, WORK),
        (CACHE, CACHE),
        (EXCHANGE, EXCHANGE),
    ] {
        arguments.push("-virtfs".into());
        arguments.push(format!(
            "local,mount_tag={tag},security_model=none,multidevs=remap,path={path}"
        ));
    }
    arguments.push("-append".into());
    arguments.push(format!("{KERNEL} -- {}", parameters.join(" ")));
    arguments
}

/// Boots a guest without a GPU. QEMU's pipes speak its machine protocol, QMP.
pub fn boot(directory: &Path, parameters: &[String]) -> Result<Helper, String> {
    // Saving reads every page, which in shared memory would allocate them all.
    let own = format!(
        "-object memory-backend-ram,{RAM} -chardev file,id=agent,path=/dev/null \
         -qmp stdio -global migration.x-events=on"
    );
    start(directory, parameters, &own)
}

/// Goes on from the snapshot. QEMU's pipes are the agent's port.
pub fn restore(directory: &Path, has_gpu: bool) -> Result<Helper, String> {
    let mut own = format!(
        "-object memory-backend-memfd,{RAM},share=on -chardev stdio,id=agent,signal=off \
         -incoming file:{SNAPSHOT}"
    );
    if has_gpu {
        let gpu = json!({
            "driver": "vfio-user-pci",
            "socket": { "type": "unix", "path": GPU_SOCKET },
            "addr": "10.0",
            // In milliseconds. A busy host must not look like a broken device.
            "x-msg-timeout": 600_000,
        });
        own += &format!(" -device {gpu}");
    }
    start(directory, &[], &own)
}

fn start(directory: &Path, parameters: &[String], own: &str) -> Result<Helper, String> {
    let mut command = Command::new(directory.join(LIBRARIES).join("ld-linux-x86-64.so.2"));
    command.current_dir(directory).env_clear();
    command.args([
        "--library-path",
        LIBRARIES,
        "home/qemu/usr/bin/qemu-system-x86_64",
    ]);
    command.args(arguments(parameters)).args(own.split(' '));
    let complaints = tempfile::tempfile_in(directory).map_err(about(directory))?;
    Helper::start("the virtual machine", &mut command, Some(complaints))
}
