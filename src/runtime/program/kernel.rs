//! A kernel object: code, with the arguments and the exec info that have been set so far.

use std::sync::{Arc, Weak};

use smallvec::{SmallVec, smallvec};

use super::build::Program;
use super::exec_info::ExecInfo;
use crate::cmdstream::image::{Sampler, Surface};
use crate::command::{KernelCode, PointerSets, place_local};
use crate::compiler::KernelInfo;
use crate::error::{Result, ensure, error};
use crate::hw::GpuAddress;
use crate::mm::{DeviceIndex, MemoryManager, PerDevice, Region, UsmKinds};
use crate::sched::DeviceGroup;

#[derive(Clone)]
pub enum Argument {
    Bytes(Vec<u8>),
    Local(usize),
    /// Resolved at the enqueue. Zero is the NULL pointer.
    SvmPointer(GpuAddress),
    /// The same, but it may have any value.
    UsmPointer(GpuAddress),
    /// With the buffers that it may stand for, which a kernel does not keep alive.
    DevicePointer(GpuAddress, SmallVec<[Weak<Region>; 2]>),
    Image(Weak<Region>, Box<Surface>),
    Sampler(Sampler),
}

impl Argument {
    /// Any address will do, since a kernel need not follow it. As in C, one just past the end of a
    /// buffer stands for that buffer, and also for the next if that starts there.
    pub fn device_address(address: GpuAddress, memory: &MemoryManager) -> Self {
        let near = [address, GpuAddress(address.0.wrapping_sub(1))];
        let found = near.map(|it| memory.addressed_buffers.containing(it));
        let mut buffers = SmallVec::<[_; 2]>::from_iter(found.iter().flatten().map(Arc::downgrade));
        buffers.dedup_by(|one, other| one.ptr_eq(other));
        Self::DevicePointer(address, buffers)
    }
}

#[derive(Clone)]
pub struct Kernel {
    /// At least one is present, and all take the same arguments.
    code: PerDevice<Option<KernelCode>>,
    pub(super) arguments: Vec<Option<Argument>>,
    pub(super) exec_info: ExecInfo,
    /// While it has this, the program cannot be built again.
    _attachment: Arc<()>,
    pub(super) group: Arc<DeviceGroup>,
}

impl Kernel {
    pub fn new(program: &Program, name: &[u8]) -> Result<Self> {
        let (code, attachment) = program.attach_kernel(name)?;
        let mut signatures = code.iter().flatten().map(|code| {
            Vec::from_iter(
                code.info()
                    .args
                    .iter()
                    .map(|argument| (argument.kind, argument.size)),
            )
        });
        let signature = signatures.next().unwrap_or_default();
        ensure!(
            signatures.all(|other| other == signature),
            CL_INVALID_KERNEL_DEFINITION,
            "`{}` takes different arguments on different devices",
            name.escape_ascii()
        );
        Ok(Self {
            code,
            arguments: vec![None; signature.len()],
            exec_info: ExecInfo::default(),
            _attachment: attachment,
            group: program.group.clone(),
        })
    }

    /// For what is the same on every device: the name and the arguments.
    pub fn info(&self) -> &KernelInfo {
        info_of(&self.code)
    }

    pub fn code_on(&self, device: DeviceIndex) -> Result<&KernelCode> {
        self.code[device].as_ref().ok_or_else(|| {
            error!(
                CL_INVALID_PROGRAM_EXECUTABLE,
                "the program was not built for this device"
            )
        })
    }

    pub fn has_all_arguments(&self) -> bool {
        self.arguments.iter().all(Option::is_some)
    }

    #[inline]
    pub fn check_arguments_are_set(&self) -> Result<()> {
        match self.arguments.iter().position(Option::is_none) {
            Some(index) => Err(error!(
                CL_INVALID_KERNEL_ARGS,
                "argument {index} of `{}` is not set",
                self.info().name
            )),
            None => Ok(()),
        }
    }

    /// Those that a launch would have now.
    pub fn pointer_sets(&self) -> Result<PointerSets> {
        self.exec_info.snapshot(&self.group)
    }

    /// It is the same for two kernels only if their sets are.
    pub fn identity_of_sets(&self) -> impl Eq + std::hash::Hash + use<> {
        self.exec_info.identity_of_sets()
    }

    pub fn set_argument(&mut self, index: usize, argument: Argument) {
        self.arguments[index] = Some(argument);
    }

    /// Like `set_argument` with `Bytes`, but reuses the last value's memory.
    pub fn set_bytes(&mut self, index: usize, value: &[u8]) {
        match &mut self.arguments[index] {
            Some(Argument::Bytes(bytes)) => value.clone_into(bytes),
            other => *other = Some(Argument::Bytes(value.to_vec())),
        }
    }

    /// Programs set the same buffer again before each launch, which then costs nothing.
    pub fn set_buffer(&mut self, index: usize, region: &Arc<Region>) {
        let (held, address) = (&mut self.arguments[index], region.address());
        let is_it =
            |it: &[Weak<Region>]| matches!(it, [one] if one.as_ptr() == Arc::as_ptr(region));
        if !matches!(held, Some(Argument::DevicePointer(at, it)) if *at == address && is_it(it)) {
            *held = Some(Argument::DevicePointer(
                address,
                smallvec![Arc::downgrade(region)],
            ));
        }
    }

    /// CL_KERNEL_EXEC_INFO_SVM_PTRS
    pub fn set_svm_pointers(&mut self, pointers: Vec<GpuAddress>) -> Result<()> {
        (self.exec_info).set_svm_pointers(&self.group, &info_of(&self.code).name, pointers)
    }

    /// CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL
    pub fn set_usm_pointers(&mut self, pointers: Vec<GpuAddress>) -> Result<()> {
        (self.exec_info).set_usm_pointers(&self.group, &info_of(&self.code).name, pointers)
    }

    /// Says whether it may reach any USM of these kinds.
    pub fn set_indirect_access(&mut self, kinds: UsmKinds, is_allowed: bool) {
        let name = &info_of(&self.code).name;
        (self.exec_info).set_indirect_access(&self.group, name, kinds, is_allowed);
    }

    /// CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT
    pub fn set_device_pointers(&mut self, pointers: Vec<GpuAddress>) -> Result<()> {
        (self.exec_info).set_device_pointers(&self.group, &info_of(&self.code).name, pointers)
    }

    /// CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
    pub fn set_uses_system_svm(&mut self, uses: bool) -> Result<()> {
        (self.exec_info).set_uses_system_svm(&self.group, &info_of(&self.code).name, uses)
    }

    /// The LDS that a work-group needs. Arguments that are not set take none.
    pub fn local_memory(&self, code: &KernelCode) -> u64 {
        let arguments = code.info().args.iter().zip(&self.arguments);
        let own = code.info().descriptor.group_segment_size.into();
        arguments.fold(own, |end, (declared, given)| match given {
            Some(Argument::Local(size)) => place_local(declared, *size, end).end,
            _ => end,
        })
    }
}

fn info_of(code: &[Option<KernelCode>]) -> &KernelInfo {
    let first = code.iter().flatten().next();
    first.expect("a kernel has code").info()
}
