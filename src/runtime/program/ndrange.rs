//! Checks the NDRange that an application asked for, and settles its work-group size.

use crate::command::{Geometry, KernelCode};
use crate::error::{Result, ensure};
use crate::hw::Family;

/// The work-group size to aim for when the application leaves it open.
const PREFERRED_GROUP: u32 = 256;

/// Unused dimensions have size 1 and offset 0.
#[derive(Clone, Copy)]
pub struct NdRange {
    pub dimensions: u32,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl NdRange {
    /// Whether all its work-groups have the same size. `None` if that is the driver's choice.
    pub fn is_uniform(&self) -> Option<bool> {
        let local = self.local.filter(|it| !it.contains(&0))?;
        Some((0..3).all(|axis| self.global[axis].is_multiple_of(local[axis])))
    }

    pub(super) fn check_offset(&self) -> Result<()> {
        ensure!(
            (0..3).all(|axis| self.offset[axis].checked_add(self.global[axis]).is_some()),
            CL_INVALID_GLOBAL_OFFSET,
            "global offset plus size overflows size_t"
        );
        Ok(())
    }

    /// The work-group size for a range with work-items, if the application gives none.
    pub(super) fn default_group(&self, code: &KernelCode, family: &Family) -> [u32; 3] {
        let (global, info) = (self.global.map(|size| size as u64), code.info());
        let (limit, uniform) = (info.max_work_group_size, info.uniform_work_groups);
        let of_waves = |count: u32| [count.saturating_mul(code.wave_size()), 1, 1];
        let required =
            (info.required_work_group_size).or(info.required_sub_group_count.map(of_waves));
        required.unwrap_or_else(|| {
            let preferred = limit.min(PREFERRED_GROUP);
            let chosen = choose_group(global, preferred, code.wave_size(), uniform);
            fit_group_counts(global, chosen, limit, family.max_groups_yz, uniform)
        })
    }

    /// `None` for a range with no work-items.
    pub fn geometry(&self, code: &KernelCode, family: &Family) -> Result<Option<Geometry>> {
        let (global, info) = (self.global.map(|size| size as u64), code.info());
        if global.contains(&0) {
            return Ok(None);
        }
        self.check_offset()?;

        let (required, limit) = (info.required_work_group_size, info.max_work_group_size);
        let local = match self.local {
            None => self.default_group(code, family),
            Some(local) => {
                let device_limit = family.max_work_group_size;
                ensure!(
                    local.iter().all(|&size| size <= device_limit as usize),
                    CL_INVALID_WORK_ITEM_SIZE,
                    "a local size in {local:?} is over {device_limit}"
                );
                local.map(|size| size as u32)
            }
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
        ensure!(
            (info.required_sub_group_count).is_none_or(|it| it == items.div_ceil(code.wave_size())),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} does not make the {} sub-groups that the kernel requires",
            info.required_sub_group_count.unwrap_or_default()
        );
        let offset = self.offset.map(|offset| offset as u64);
        let geometry = Geometry::new(self.dimensions, offset, global, local);
        ensure!(
            !info.uniform_work_groups || !geometry.has_partial_groups(),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size {local:?} does not divide the global size {global:?}, and the kernel \
             needs uniform work-groups (OpenCL C 1.x, or -cl-uniform-work-group-size)"
        );
        ensure!(
            info.can_be_split || geometry.is_one_tile(family),
            CL_OUT_OF_RESOURCES,
            "this GPU needs several grids for {:?} work-groups of {local:?}, and `{}` can run only \
             as one: its binary is from rescl 0.2.0, or it reads the hardware's ids itself",
            geometry.groups,
            info.name
        );
        Ok(Some(geometry))
    }
}

/// Fills the limit from the first axis on, with sizes that divide the range. Where that leaves
/// most of a wave idle, as a prime does, partial groups are better if the kernel allows them.
fn choose_group(global: [u64; 3], limit: u32, wave_size: u32, uniform: bool) -> [u32; 3] {
    let fill = |fits: fn(u64, u64) -> bool| {
        let mut room = limit;
        global.map(|size| {
            let mut sizes = 1..=size.min(room.into()) as u32;
            let local = sizes.rfind(|&local| fits(size, local.into())).unwrap_or(1);
            room /= local;
            local
        })
    };
    let even = fill(u64::is_multiple_of);
    if uniform || even.iter().product::<u32>() >= wave_size {
        even
    } else {
        fill(|_, _| true)
    }
}

/// Where `chosen` leaves too many groups for one grid along the second or third axis, those axes
/// take their share of the limit first.
fn fit_group_counts(
    global: [u64; 3],
    chosen: [u32; 3],
    limit: u32,
    max_groups: u32,
    uniform: bool,
) -> [u32; 3] {
    let least = |axis: usize| global[axis].div_ceil(max_groups.into());
    if (1..3).all(|axis| least(axis) <= chosen[axis].into()) {
        return chosen;
    }
    let fits = |axis: usize, local: &u64| !uniform || global[axis].is_multiple_of(*local);
    let smallest = |axis: usize| (least(axis)..=limit.into()).find(|local| fits(axis, local));
    let widest = |(y, z): (u64, u64)| {
        let x = (1..=global[0].min(u64::from(limit) / (y * z))).rfind(|local| fits(0, local))?;
        Some([x, y, z].map(|size| size as u32))
    };
    (smallest(1).zip(smallest(2)).and_then(widest)).unwrap_or(chosen)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_chosen_group_is_always_legal(
            global in [1..5000u64, 1..300, 1..40], limit in 1..=256u32, uniform: bool,
        ) {
            let local = choose_group(global, limit, 32, uniform);
            prop_assert!((1..=limit).contains(&local.iter().product()));
            for axis in 0..3 {
                prop_assert!(u64::from(local[axis]) <= global[axis]);
                prop_assert!(!uniform || global[axis].is_multiple_of(local[axis].into()));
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
