//! USM in a context of two GPUs.

use super::*;

macro_rules! on_pairs {
    ($body:ident) => {
        on_machines!($body {
            render_nodes: Machine::new("GPU,GPU").on_render_node(),
            kfd: Machine::new("gfx1100,gfx1100").on_kfd(),
            xnack: Machine::with_defaults("gfx90a,gfx90a"),
            card_and_apu: Machine::with_defaults("gfx1100,gfx1151"),
        });
    };
}

fn second_of(gpu: &Gpu) -> Gpu {
    let (context, device) = (gpu.context.clone(), devices()[1]);
    Gpu { queue: context.queue(device, 0).unwrap(), context, device }
}

fn each_reaches_its_own_device_usm_and_all_of_the_rest(first: &Gpu) {
    let (second, kernel) = (&second_of(first), first.kernel(BUMP));
    let common = [Host, Shared].map(|kind| first.usm_of(kind, &[0_u32]));
    let own = [first, second].map(|gpu| gpu.usm_of(Device, &[0_u32]));
    for (gpu, own) in [first, second].into_iter().zip(&own).cycle().take(4) {
        let table = gpu.usm_of(Device, &[common[0].ptr(), common[1].ptr(), own.ptr()]);
        gpu.queue.migrate_usm(common[1].ptr(), 4, 0, &[]).unwrap();
        gpu.queue.run(kernel.reach(&UsmKind::ALL).set(&[&table]), 3);
    }
    assert_eq!(common.map(|it| it.on_host::<u32>()[0]), [4, 4]);
    assert_eq!(first_words(&first.queue, &own), [2, 2]);
}
on_pairs!(each_reaches_its_own_device_usm_and_all_of_the_rest);

fn either_queue_copies_and_fills_the_device_usm_of_both(first: &Gpu) {
    let (second, size) = (&second_of(first), 70_001);
    for queue in [&first.queue, &second.queue] {
        let stops = [first, second, second, first].map(|gpu| gpu.usm(Device, size));
        let (mut data, gate) = (noise(size), first.user_event());
        queue.copy_usm(stops[0].ptr(), address_of(&data[..]), size, &[&gate]).unwrap();
        for (index, pair) in stops.windows(2).enumerate() {
            queue.fill_usm(pair[0].at(index), &[0xff], 1, &[]).unwrap();
            queue.copy_usm(pair[1].ptr(), pair[0].ptr(), size, &[]).unwrap();
        }
        gate.end(CL_COMPLETE);
        let copied = queue.read_usm::<u8>(&stops[3]);
        data[..3].fill(0xff);
        assert!(copied == data);
    }
}
on_pairs!(either_queue_copies_and_fills_the_device_usm_of_both);
