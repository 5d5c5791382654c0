//! Loads and stores of every width, in the patterns that take different paths through the core.

use crate::gpu::{Gpu, PAGE, random, set_user_data};
use fastrand::Rng;

const LANES: usize = 32;
const BYTES: usize = 3 * PAGE as usize;

/// Each lane's offset. No two accesses overlap, so the order of stores does not matter.
fn offsets(rng: &mut Rng, width: usize) -> Vec<u32> {
    let stride = width * rng.choice([1, 1, 2, 5]).unwrap();
    let alignment = rng.choice([1, 4, 8, 16]).unwrap();
    // Half of the patterns lie around the end of a window.
    let start = match rng.bool() {
        true => PAGE as usize - rng.usize(..=LANES * stride),
        false => rng.usize(..PAGE as usize),
    };
    let place = |lane| (start / alignment * alignment + lane * stride) as u32;
    let mut offsets: Vec<_> = (0..LANES).map(place).collect();
    match rng.u8(..4) {
        0 => rng.shuffle(&mut offsets),
        1 => offsets[rng.usize(..LANES)] = (BYTES - width - rng.usize(..8)) as u32,
        _ => {}
    }
    offsets
}

#[test]
fn each_active_lane_moves_its_own_bytes_and_no_others() {
    let mut rng = Rng::with_seed(7);
    for (width, load, store, registers) in [
        (1, "u8", "b8", "v4"),
        (2, "u16", "b16", "v4"),
        (4, "b32", "b32", "v4"),
        (8, "b64", "b64", "v[4:5]"),
        (12, "b96", "b96", "v[4:6]"),
        (16, "b128", "b128", "v[4:7]"),
    ] {
        let source = format!(
            "v_lshlrev_b32 v1, 2, v0\nglobal_load_b32 v1, v1, s[0:1]\ns_mov_b32 exec_lo, s6
             global_load_{load} {registers}, v1, s[2:3]
             global_store_{store} v1, {registers}, s[4:5]\ns_endpgm"
        );
        for gpu in Gpu::each_host_level(rescl_sim_shader::Isa::Gfx1100) {
            let mut launch = gpu.assemble(&source, LANES);
            let bytes = random(BYTES, || rng.u8(1..));
            let [table, from, to] = [(); 3].map(|()| gpu.buffer(&bytes));
            for _ in 0..200 {
                let mut offsets = offsets(&mut rng, width);
                let masks = [!0, !0, !1, rng.u32(..), 1 << rng.u32(..32)];
                let exec = rng.choice(masks).unwrap();
                let mut expected = vec![0; BYTES];
                for (lane, offset) in offsets.iter_mut().enumerate() {
                    let range = *offset as usize..*offset as usize + width;
                    if exec >> lane & 1 != 0 {
                        expected[range.clone()].copy_from_slice(&bytes[range]);
                    } else if rng.bool() {
                        *offset = 1 << 30;
                    }
                }
                table.write(&offsets);
                to.write(&[0u8; BYTES]);
                let data = [table.address, from.address, to.address, exec.into()];
                set_user_data(&mut launch, &data);
                gpu.run(&launch).unwrap();
                assert!(to.read::<u8>() == expected, "{load} {exec:#x} {offsets:?}");
            }
        }
    }
}
