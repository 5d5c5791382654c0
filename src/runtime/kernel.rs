//! A kernel object: code, with the arguments and exec info set so far.

use std::sync::{Arc, Weak};

use super::exec_info::{DevicePointers, SvmPointers};
use super::launch::place_local;
use super::{Buffer, Context, DeviceMemory, KernelCode, Program, Result, ensure, error};
use crate::compiler::KernelInfo;
use crate::hw::GpuAddress;

#[derive(Clone)]
pub enum Argument {
    Bytes(Vec<u8>),
    Local(usize),
    /// Resolved at enqueue. Zero is the NULL pointer.
    SvmPointer(GpuAddress),
    /// A kernel does not keep its buffers alive.
    Buffer {
        buffer: Weak<Buffer>,
        offset: usize,
    },
    /// For the driver's own kernels.
    Memory {
        memory: DeviceMemory,
        is_written: bool,
    },
}

#[derive(Clone)]
pub struct Kernel {
    pub(super) context: Arc<Context>,
    /// By device. At least one is present, and all take the same arguments.
    code: Vec<Option<KernelCode>>,
    pub(super) arguments: Vec<Option<Argument>>,
    pub(super) svm_pointers: Option<Arc<SvmPointers>>,
    pub(super) device_pointers: Option<Arc<DevicePointers>>,
    /// CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM. Unset, it follows the device.
    pub(super) uses_system_svm: Option<bool>,
    pub(super) is_the_drivers: bool,
    _attachment: Arc<()>,
}

impl Kernel {
    pub fn new(program: &Program, name: &[u8]) -> Result<Self> {
        let (code, attachment) = program.attach_kernel(name)?;
        let mut signatures = code.iter().flatten().map(|code| {
            let arguments = code.info().args.iter();
            arguments
                .map(|argument| (argument.kind, argument.size))
                .collect::<Vec<_>>()
        });
        let signature = signatures.next().unwrap_or_default();
        ensure!(
            signatures.all(|other| other == signature),
            CL_INVALID_KERNEL_DEFINITION,
            "`{}` takes different arguments on different devices",
            name.escape_ascii()
        );
        Ok(Self {
            context: program.context.clone(),
            code,
            arguments: vec![None; signature.len()],
            svm_pointers: None,
            device_pointers: None,
            uses_system_svm: None,
            is_the_drivers: false,
            _attachment: attachment,
        })
    }

    /// For what is the same on every device: the name and the arguments.
    pub fn info(&self) -> &KernelInfo {
        self.code
            .iter()
            .flatten()
            .next()
            .expect("a kernel has code")
            .info()
    }

    pub fn code_on(&self, device: usize) -> Result<&KernelCode> {
        self.code[device].as_ref().ok_or_else(|| {
            error!(
                CL_INVALID_PROGRAM_EXECUTABLE,
                "the program was not built for this device"
            )
        })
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

    /// The LDS that a work-group needs. Arguments that are not set take none.
    pub fn local_memory(&self, code: &KernelCode) -> u64 {
        let mut end = u64::from(code.info().descriptor.group_segment_size);
        for (declared, given) in code.info().args.iter().zip(&self.arguments) {
            if let Some(Argument::Local(size)) = given {
                place_local(&mut end, declared.kind, *size);
            }
        }
        end
    }
}
