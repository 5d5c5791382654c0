//! What queries must give back of the call that made an SVM allocation.
//!
//! It fits the word that the allocator keeps with each, so that it costs no allocation of its own.

use opencl_sys::*;
use zerocopy::{FromBytes, IntoBytes, transmute};

use super::objects::Context;
use super::svm_types::SvmType;
use crate::mm::{Allocation, DeviceIndex};

/// The properties of `clSVMAllocWithPropertiesKHR`.
pub const PROPERTY_NAMES: [cl_svm_alloc_properties_khr; 3] = [
    CL_SVM_ALLOC_ASSOCIATED_DEVICE_HANDLE_KHR,
    CL_SVM_ALLOC_ACCESS_FLAGS_KHR,
    CL_SVM_ALLOC_ALIGNMENT_KHR,
];

/// All zeros for `clSVMAlloc`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Label {
    pub access_flags: u16,
    /// One more than the position of the associated device in the context.
    device: u8,
    pub intel_flags: u8,
    /// As it was given, so it may be 0.
    pub alignment: u8,
    /// It is shared USM that was asked for as system memory.
    is_system: u8,
    has_properties: u8,
    /// Two bits for each property in turn, which are one more than its index in `PROPERTY_NAMES`.
    order: u8,
}

impl Label {
    pub fn of(allocation: &Allocation) -> Self {
        transmute!(allocation.label())
    }

    pub fn word(self) -> u64 {
        transmute!(self)
    }

    pub fn device(self) -> Option<DeviceIndex> {
        Some(DeviceIndex(self.device.checked_sub(1)?.into()))
    }

    pub fn set_device(&mut self, device: Option<DeviceIndex>) {
        self.device = device.map_or(0, |it| it.0 as u8 + 1);
    }

    pub fn device_handle(self, context: &Context) -> cl_device_id {
        (self.device()).map_or(std::ptr::null_mut(), |it| context.devices[it].raw())
    }

    pub fn set_system(&mut self) {
        self.is_system = 1;
    }

    pub fn type_of(allocation: &Allocation) -> SvmType {
        match Self::of(allocation).is_system {
            0 => SvmType::of(allocation.kind().expect("SVM has a kind")),
            _ => SvmType::System,
        }
    }

    /// For a list that was not NULL. The names are distinct, and known.
    pub fn set_order(&mut self, names: impl Iterator<Item = cl_svm_alloc_properties_khr>) {
        let indices = names.filter_map(|name| PROPERTY_NAMES.iter().position(|&it| it == name));
        self.order =
            (indices.enumerate()).fold(0, |all, (turn, it)| all | (it as u8 + 1) << (2 * turn));
        self.has_properties = 1;
    }

    /// The list as it was given, with its end.
    pub fn properties(self, context: &Context) -> Vec<cl_svm_alloc_properties_khr> {
        let device = self.device_handle(context).addr() as u64;
        let values = [device, self.access_flags.into(), self.alignment.into()];
        let indices = (0..PROPERTY_NAMES.len())
            .filter_map(|turn| usize::from(self.order >> (2 * turn) & 3).checked_sub(1));
        let pairs = indices.flat_map(|it| [PROPERTY_NAMES[it], values[it]]);
        pairs
            .chain((self.has_properties != 0).then_some(0))
            .collect()
    }
}
