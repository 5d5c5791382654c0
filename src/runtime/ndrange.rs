//! Turns the NDRange that an application asked for into a grid that a kernel can run.

use super::{KernelCode, Result, ensure, error};
use crate::cmdstream::Grid;
use crate::hw::Family;

/// The work-group size to aim for when the application leaves it open.
const PREFERRED_GROUP: u32 = 256;

/// Unused dimensions have size 1 and offset 0.
pub struct NdRange {
    pub dimensions: u32,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl NdRange {
    /// `None` for a range with no work-items.
    pub fn grid(&self, code: &KernelCode, family: &Family) -> Result<Option<Grid>> {
        let device_limit = family.max_work_group_size;
        let (global, info) = (self.global, code.info());
        if global.contains(&0) {
            return Ok(None);
        }
        let global = narrow(global).ok_or_else(|| {
            error!(
                CL_INVALID_GLOBAL_WORK_SIZE,
                "a global size in {global:?} is 2^32 or more"
            )
        })?;
        let overflows =
            (0..3).any(|axis| self.offset[axis].checked_add(self.global[axis]).is_none());
        ensure!(
            !overflows,
            CL_INVALID_GLOBAL_OFFSET,
            "global offset plus size overflows size_t"
        );

        let (required, limit) = (info.required_work_group_size, info.max_work_group_size);
        let local = match self.local {
            None => required.unwrap_or_else(|| {
                let uniform = info.uniform_work_groups;
                let chosen = choose_group(
                    global,
                    limit.min(PREFERRED_GROUP),
                    code.wave_size(),
                    uniform,
                );
                fit_group_counts(global, chosen, limit, family.max_groups_yz, uniform)
            }),
            Some(local) => narrow(local)
                .filter(|local| local.iter().all(|&size| size <= device_limit))
                .ok_or_else(|| {
                    error!(
                        CL_INVALID_WORK_ITEM_SIZE,
                        "a local size in {local:?} is over {device_limit}"
                    )
                })?,
        };
        ensure!(
            required.is_none_or(|required| required == local),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} is not the kernel's reqd_work_group_size {:?}",
            required.unwrap_or_default()
        );
        let items = local.into_iter().fold(1, u32::saturating_mul);
        ensure!(
            (1..=limit).contains(&items),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} makes {items} work-items; the kernel takes 1 to {limit}"
        );
        let grid = Grid {
            dimensions: self.dimensions,
            offset: self.offset.map(|offset| offset as u64),
            global,
            local,
        };
        ensure!(
            !info.uniform_work_groups || grid.remainder() == [0; 3],
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} does not divide the global size {global:?}, and the kernel \
             needs uniform work-groups (OpenCL C 1.x, or -cl-uniform-work-group-size)"
        );
        let [_, rows, slices] = grid.groups();
        ensure!(
            rows.max(slices) <= family.max_groups_yz,
            CL_OUT_OF_RESOURCES,
            "{rows} by {slices} work-groups in dimensions 1 and 2; this GPU takes {} in each",
            family.max_groups_yz
        );
        Ok(Some(grid))
    }
}

fn narrow(sizes: [usize; 3]) -> Option<[u32; 3]> {
    let [x, y, z] = sizes.map(|size| u32::try_from(size).ok());
    Some([x?, y?, z?])
}

/// Fills the limit from the first axis on, with sizes that divide the range. Where that leaves
/// most of a wave idle, as a prime does, partial groups are better if the kernel allows them.
fn choose_group(global: [u32; 3], limit: u32, wave_size: u32, uniform: bool) -> [u32; 3] {
    let fill = |fits: fn(u32, u32) -> bool| {
        let mut room = limit;
        global.map(|size| {
            let local = (1..=room.min(size))
                .rev()
                .find(|&local| fits(size, local))
                .unwrap_or(1);
            room /= local;
            local
        })
    };
    let even = fill(u32::is_multiple_of);
    if uniform || even.iter().product::<u32>() >= wave_size {
        even
    } else {
        fill(|_, _| true)
    }
}

/// Where `chosen` leaves too many groups along the second or third axis, those axes take their
/// share of the limit first.
fn fit_group_counts(
    global: [u32; 3],
    chosen: [u32; 3],
    limit: u32,
    max_groups: u32,
    uniform: bool,
) -> [u32; 3] {
    if (1..3).all(|axis| global[axis].div_ceil(chosen[axis]) <= max_groups) {
        return chosen;
    }
    let fits = |axis: usize, local: &u32| !uniform || global[axis].is_multiple_of(*local);
    let smallest =
        |axis: usize| (global[axis].div_ceil(max_groups)..=limit).find(|l| fits(axis, l));
    let widest = |(y, z): (u32, u32)| {
        let x = (1..=global[0].min(limit / (y * z))).rfind(|local| fits(0, local))?;
        Some([x, y, z])
    };
    (smallest(1).zip(smallest(2)).and_then(widest)).unwrap_or(chosen)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::mm::seeded())]

        #[test]
        fn a_chosen_group_is_always_legal(
            global in [1..5000u32, 1..300, 1..40], limit in 1..=256u32, uniform: bool,
        ) {
            let local = choose_group(global, limit, 32, uniform);
            prop_assert!((1..=limit).contains(&local.iter().product()));
            for axis in 0..3 {
                prop_assert!(local[axis] <= global[axis]);
                prop_assert!(!uniform || global[axis] % local[axis] == 0);
            }
        }
    }

    #[test]
    fn a_tall_range_gets_groups_that_keep_its_count_within_the_limit() {
        let fit = |global, uniform| fit_group_counts(global, [256, 1, 1], 1024, 1 << 16, uniform);
        assert_eq!(fit([512, 1 << 16, 1], true), [256, 1, 1]);
        assert_eq!(fit([512, 1 << 18, 1], true), [256, 4, 1]);
        assert_eq!(fit([512, 1, 5 * 65_521], true), [128, 1, 5]);
        assert_eq!(fit([512, 65_537, 1], false), [512, 2, 1]);
        assert_eq!(fit([512, 65_537, 1], true), [256, 1, 1]);
    }

    #[test]
    fn a_prime_range_gets_full_groups_where_partial_ones_are_allowed() {
        assert_eq!(choose_group([1_000_003, 1, 1], 256, 32, false), [256, 1, 1]);
        assert_eq!(choose_group([1_000_003, 1, 1], 256, 32, true), [1, 1, 1]);
        assert_eq!(choose_group([16, 64, 3], 256, 32, false), [16, 16, 1]);
    }
}
