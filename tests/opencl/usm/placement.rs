//! Where each kind of USM lies, and when it moves.

use super::*;
use crate::support::journal::{events, number};

/// That of the BO which was last mapped at the address.
fn domain_of(usm: &Usm) -> String {
    let covers = |it: &serde_json::Value| {
        (usm.ptr() as u64).wrapping_sub(number(&it["va"])) & ((1 << 48) - 1) < number(&it["size"])
    };
    let mapping = events("map").into_iter().rfind(covers).unwrap();
    let is_it = |it: &serde_json::Value| ["file", "handle"].map(|key| it[key] == mapping[key]);
    let made = events("create").into_iter().rfind(|it| is_it(it) == [true; 2]).unwrap();
    made["domain"].as_str().unwrap().into()
}

fn host_can_read(usm: &Usm) -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().any(|line| {
        let words = Vec::from_iter(line.splitn(4, ['-', ' ']));
        let [start, end] = [0, 1].map(|it| usize::from_str_radix(words[it], 16).unwrap());
        (start..end).contains(&usm.ptr().addr()) && words[2].starts_with('r')
    })
}

fn device_usm_is_vram_alone_and_host_usm_is_system_memory(gpu: &Gpu) {
    for size in [16, 4 * MIB] {
        let [host, device] = [Host, Device].map(|kind| gpu.usm(kind, size));
        assert_eq!((&*domain_of(&device), host_can_read(&device)), ("vram", false));
        assert!(domain_of(&host) != "vram" && host_can_read(&host));
    }
}
on_machines!(device_usm_is_vram_alone_and_host_usm_is_system_memory {
    render_node: Machine::new("gfx1100").on_render_node(),
    kfd: Machine::new("gfx1100").on_kfd(),
    xnack: Machine::with_defaults("gfx90a"),
});

fn host_and_kernels_take_turns_without_a_map(gpu: &Gpu) {
    let kernel = gpu.kernel(INCREMENT);
    for usm in [Host, Shared].map(|kind| gpu.usm_of(kind, &[0_u32; 2000])) {
        for _ in 0..3 {
            gpu.queue.run(kernel.set(&[&usm]), 2000);
            usm.on_host::<u32>().iter_mut().for_each(|it| *it *= 2);
        }
        assert!(usm.on_host::<u32>() == [14; 2000]);
    }
    let (targets, table) = targets_and_table(gpu);
    gpu.queue.run(gpu.kernel(BUMP).reach(&UsmKind::ALL).set(&[&table]), 3);
    assert_eq!(first_words(&gpu.queue, &targets), [42; 3]);
}
on_machines!(host_and_kernels_take_turns_without_a_map {
    render_node: Machine::plain().on_render_node(),
    kfd: Machine::new("gfx1100").on_kfd(),
    xnack: Machine::with_defaults("gfx90a"),
    small_bar: Machine::with_defaults("gfx1030:linux=6.1:small-bar"),
    apu: Machine::with_defaults("gfx1151"),
    several_dies: Machine::with_defaults("gfx942"),
});

fn a_prefetch_moves_shared_usm_and_no_other(gpu: &Gpu) {
    let moves_of = |usm: &Usm, flags| {
        let before = events("migrate").len();
        gpu.queue.migrate_usm(usm.ptr(), usm.size, flags, &[]).unwrap().wait();
        Vec::from_iter(events("migrate")[before..].iter().map(|it| it["to"].clone()))
    };
    let [host, device, shared] = UsmKind::ALL.map(|kind| gpu.usm_of(kind, &vec![1_u32; MIB / 2]));
    assert!(moves_of(&host, 0).is_empty());
    assert!(moves_of(&device, CL_MIGRATE_MEM_OBJECT_HOST).is_empty());
    let kernel = gpu.kernel(INCREMENT);
    for (flags, place) in [(0, "vram"), (CL_MIGRATE_MEM_OBJECT_HOST, "system"), (0, "vram")] {
        assert_eq!(moves_of(&shared, flags).last().unwrap(), place);
        gpu.queue.run(kernel.set(&[&shared]), 1);
    }
    assert_eq!(shared.on_host::<u32>()[..2], [4, 1]);

    let flags = [CL_MEM_ALLOC_FLAGS_INTEL as _, CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL, 0];
    let placed = gpu.context.allocate_usm((Shared, gpu.device), &flags, 4 * MIB, 0).unwrap();
    let moved = events("migrate").pop().unwrap();
    assert!(moved["to"] == "vram" && number(&moved["va"]) >= placed.ptr() as u64);
}
on_machines!(a_prefetch_moves_shared_usm_and_no_other {
    kfd: Machine::new("gfx1100").on_kfd(),
    xnack: Machine::with_defaults("gfx90a"),
});

#[test]
fn with_xnack_a_kernels_fault_takes_shared_usm_to_vram() {
    Machine::with_defaults("gfx90a").with_gpu(|gpu| {
        let shared = gpu.usm(Shared, 2 * MIB);
        shared.on_host().fill(1_u32);
        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&shared]), 1);
        assert_eq!(events("migrate").pop().unwrap()["to"], "vram");
        assert_eq!(shared.on_host::<u32>()[..2], [2, 1]);
    });
}

#[test]
fn device_usm_runs_out_with_the_vram_and_launches_go_on() {
    Machine::new("gfx1100:vram-mib=256:gtt-mib=256").on_render_node().with_gpu(|gpu| {
        let one_more = || gpu.context.allocate_usm((Device, gpu.device), &[], 16 * MIB, 0);
        let mut held = Vec::from_iter((0..32).map_while(|_| one_more().ok()));
        assert!((12..16).contains(&held.len()), "{}", held.len());
        assert_eq!(one_more().err(), Some(CL_OUT_OF_RESOURCES));
        gpu.queue.run(gpu.kernel(INCREMENT).set(&[&held[0]]), 1);
        held.pop();
        assert!(one_more().is_ok());
    });
}

#[test]
fn more_host_usm_than_the_gpu_can_map_does_not_stop_launches_that_name_a_part() {
    Machine::new("gfx1100:gtt-mib=256").on_render_node().with_gpu(|gpu| {
        let held = Vec::from_iter((0..24).map(|_| gpu.usm(Host, 16 * MIB)));
        let kernel = gpu.kernel(INCREMENT);
        for usm in [&held[0], &held[23]] {
            usm.on_host()[0] = 1_u32;
            gpu.queue.run(kernel.reach(&UsmKind::ALL).set(&[usm]), 1);
            assert_eq!(usm.on_host::<u32>()[0], 2);
        }
    });
}
