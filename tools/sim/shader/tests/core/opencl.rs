//! The language's features, compiled by clang at several levels for each instruction set and wave size.

use crate::gpu::{Gpu, every_machine, random, wave_sizes};
use crate::program::Program;
use crate::tools::exhaustive;
use fastrand::Rng;
use rescl_sim_shader::Isa;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;

fn each_build(test: impl Fn(&Gpu, &Program, &mut Rng)) {
    static PROGRAMS: LazyLock<Vec<Program>> = LazyLock::new(|| {
        let source = include_str!("kernels/language.cl");
        let mut builds = vec![(Isa::Gfx1100, 32, "-O1")];
        for (isa, lanes) in every_machine() {
            if isa == Isa::Gfx1100 || lanes == wave_sizes(isa)[0] || exhaustive() {
                builds.push((isa, lanes, "-O0"));
            }
            builds.push((isa, lanes, "-O3"));
        }
        builds
            .into_iter()
            .map(|(isa, lanes, level)| Program::build(source, isa, lanes, level))
            .collect()
    });
    for program in &*PROGRAMS {
        println!("{}", program.label);
        test(&Gpu::of(program.isa), program, &mut Rng::with_seed(1));
    }
}

#[test]
fn every_item_of_a_grid_with_partial_groups_runs_once() {
    each_build(|gpu, program, _| {
        let out = gpu.buffer(&[0u32; 23 * 9 * 7]);
        gpu.run(&program.prepare(gpu, "ids", [23, 9, 7], [10, 3, 4], &[out.address]))
            .unwrap();
        for (index, ids) in (0..).zip(out.read::<u32>()) {
            let (x, y, z) = (index % 23, index / 23 % 9, index / 23 / 9);
            let fields = [x % 10, y % 3, z % 4, x / 10, y / 3, z / 4];
            assert_eq!(
                ids,
                fields.iter().rev().fold(0, |word, field| word << 4 | field)
            );
        }
    });
}

#[test]
fn lanes_diverge_in_loops() {
    each_build(|gpu, program, rng| {
        let starts = random(300, || rng.u32(1..));
        let values = gpu.buffer(&starts);
        program.run(gpu, "collatz", 300, 64, &[&values]);
        let next = |&n: &u64| (n > 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
        let steps =
            |&start: &u32| std::iter::successors(Some(start.into()), next).count() as u32 - 1;
        assert_eq!(
            values.read::<u32>(),
            starts.iter().map(steps).collect::<Vec<_>>()
        );
    });
}

#[test]
fn barriers_order_local_memory() {
    each_build(|gpu, program, rng| {
        let input = random(256 * 40, || rng.u32(..1000));
        let sums = gpu.buffer(&[0u32; 40]);
        program.run(
            gpu,
            "reduce",
            input.len(),
            256,
            &[&gpu.buffer(&input), &sums],
        );
        assert_eq!(
            sums.read::<u32>(),
            input
                .chunks(256)
                .map(|group| group.iter().sum())
                .collect::<Vec<u32>>()
        );
    });
}

#[test]
fn private_arrays_are_private() {
    each_build(|gpu, program, rng| {
        let mut input = random(50 * 700, || rng.u16(..));
        let rows = gpu.buffer(&input);
        program.run(gpu, "sort_private", 700, 128, &[&rows]);
        input.chunks_mut(50).for_each(<[u16]>::sort);
        assert_eq!(rows.read::<u16>(), input);
    });
}

#[test]
fn calls_nest_and_generic_pointers_reach_all_three_memories() {
    each_build(|gpu, program, rng| {
        let input = random(192, || rng.u64(..1 << 60));
        let values = gpu.buffer(&input);
        program.run(gpu, "calls", 192, 96, &[&values]);
        let fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55].iter().cycle();
        assert_eq!(
            values.read::<u64>(),
            input
                .iter()
                .zip(fibonacci)
                .map(|(x, f)| 3 * x + f)
                .collect::<Vec<_>>()
        );
    });
}

#[test]
fn vectors_take_dynamic_indices() {
    each_build(|gpu, program, rng| {
        let (mut input, indices) = (
            random(16 * 70, || rng.u32(..1000)),
            random(70, || rng.u32(..16)),
        );
        let vectors = gpu.buffer(&input);
        program.run(
            gpu,
            "index_vector",
            70,
            70,
            &[&vectors, &gpu.buffer(&indices)],
        );
        let uniform = indices[0] as usize;
        for (vector, &own) in input.chunks_mut(16).zip(&indices) {
            vector[uniform] = vector[own as usize] + vector[15 - uniform];
        }
        assert_eq!(vectors.read::<u32>(), input);
    });
}

#[test]
fn unaligned_accesses_cross_windows() {
    each_build(|gpu, program, rng| {
        let mut input = random(17 * 1000, || rng.u8(..));
        let out = gpu.buffer(&[7u8; 17 * 1000]);
        program.run(gpu, "unaligned", 1000, 64, &[&gpu.buffer(&input), &out]);
        for record in input.chunks_mut(17) {
            record[..16].reverse();
            record[16] = 7;
        }
        assert_eq!(out.read::<u8>(), input);
    });
}

fn mixed(values: impl Iterator<Item = i64>) -> [i64; 7] {
    values.fold(
        [0, 0, 0, 0, 0, 0, -1],
        |[add, sub, min, max, xor, or, and], v| {
            [
                add + v,
                sub - v,
                min.min(v),
                max.max(v),
                xor ^ v,
                or | v & 0xf0f0,
                and & (v | 0xf0f0),
            ]
        },
    )
}

#[test]
fn atomics_lose_no_update_between_threads() {
    each_build(|gpu, program, rng| {
        const ITEMS: usize = 4096;
        let input = random(ITEMS, || rng.i64(-1 << 45..1 << 45));
        let start = [mixed([].into_iter()); 2].concat();
        let narrow = gpu.buffer(&start.iter().map(|&value| value as i32).collect::<Vec<_>>());
        let (wide, tickets) = (gpu.buffer(&start), gpu.buffer(&[0u32; ITEMS + 2]));
        program.run(
            gpu,
            "atomics",
            ITEMS,
            128,
            &[&gpu.buffer(&input), &narrow, &wide, &tickets],
        );

        let expected = |cut: fn(&i64) -> i64| {
            [
                mixed(input.iter().map(cut)),
                mixed(input[..128].iter().map(cut)),
            ]
            .concat()
        };
        assert_eq!(wide.read::<i64>(), expected(|&value| value));
        let cut = expected(|&value| (value as i32).into());
        assert_eq!(
            narrow.read::<i32>(),
            cut.iter().map(|&value| value as i32).collect::<Vec<_>>()
        );
        assert_eq!(
            tickets.read::<u32>(),
            [&[ITEMS as u32, 3 * ITEMS as u32][..], &[1; ITEMS]].concat()
        );
    });
}

#[test]
fn the_host_talks_to_a_running_kernel() {
    each_build(|gpu, program, _| {
        let mailbox = gpu.buffer(&[0u32; 2]);
        std::thread::scope(|scope| {
            let kernel = scope.spawn(|| program.run(gpu, "answer_host", 1, 1, &[&mailbox]));
            for round in 1..=20 {
                mailbox.atomic(0).store(round, SeqCst);
                while mailbox.atomic(1).load(SeqCst) != round * round && !kernel.is_finished() {
                    std::thread::yield_now();
                }
                assert_eq!(mailbox.atomic(1).load(SeqCst), round * round);
            }
        });
    });
}

#[test]
fn waves_and_groups_make_progress_against_each_other() {
    each_build(|gpu, program, _| {
        // At -O0 the kernel needs scratch, whose 32 slots limit what is resident.
        let groups = if program.label.contains("-O0") { 8 } else { 64 };
        let arrived = gpu.buffer(&[0u32]);
        program.run(gpu, "rendezvous", 128 * groups, 128, &[&arrived]);
        assert_eq!(arrived.read::<u32>(), [128 * groups as u32]);
    });
}

#[test]
fn sub_group_and_work_group_functions() {
    for (isa, lanes) in every_machine() {
        let (gpu, mut rng) = (Gpu::of(isa), Rng::with_seed(2));
        let program = Program::build(include_str!("kernels/collective.cl"), isa, lanes, "-O2");
        let input = random(400, || rng.i32(-1000..1000));
        let out = gpu.buffer(&[0i32; 8 * 400]);
        program.run(&gpu, "collective", 400, 200, &[&gpu.buffer(&input), &out]);
        for (item, actual) in out.read::<i32>().chunks(8).enumerate() {
            let (group, index) = (&input[item / 200 * 200..][..200], item % 200);
            let (wave, lane) = (
                group.chunks(lanes).nth(index / lanes).unwrap(),
                index % lanes,
            );
            let expected: [i32; 8] = [
                wave.iter().sum(),
                wave[..=lane].iter().sum(),
                wave[..lane].iter().copied().max().unwrap_or(i32::MIN),
                wave[5],
                wave.iter().any(|value| value % 50 == 0).into(),
                *group.iter().min().unwrap(),
                group[..=index].iter().sum(),
                wave.iter().sum(),
            ];
            assert_eq!(actual, expected, "item {item}, {}", program.label);
        }
    }
}
