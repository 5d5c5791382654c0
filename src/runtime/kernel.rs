//! A kernel object: code, with the arguments and exec info set so far.

use std::sync::{Arc, Weak};

use super::{Buffer, Context, DeviceMemory, KernelCode, Program, Result, ensure, error};
use crate::compiler::{ArgKind, KernelInfo};
use crate::hw::GpuAddress;
use crate::mm::PointerSet;

/// Entries of a submission's list that a pointer set must leave for arguments and the driver.
const RESERVED_LIST_ENTRIES: usize = 72;
/// How many stray pointers one call names in the log.
const STRAYS_LOGGED: usize = 16;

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
    Memory(DeviceMemory),
}

#[derive(Clone)]
pub struct Kernel {
    pub(super) context: Arc<Context>,
    /// By device. At least one is present, and all take the same arguments.
    code: Vec<Option<KernelCode>>,
    pub(super) arguments: Vec<Option<Argument>>,
    pub(super) svm_pointers: Arc<PointerSet>,
    pub(super) device_pointers: Arc<[Weak<Buffer>]>,
    /// CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM. Unset, it follows the device.
    pub(super) uses_system_svm: Option<bool>,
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
            svm_pointers: Arc::default(),
            device_pointers: Arc::default(),
            uses_system_svm: None,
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

    /// The LDS offset of each `local` argument, 0 for the others, and the total with the
    /// kernel's own. Arguments that are not set take none.
    pub fn local_memory(&self, code: &KernelCode) -> (Vec<u64>, u64) {
        let mut end = u64::from(code.info().descriptor.group_segment_size);
        let place = |(declared, given): (&crate::compiler::Arg, &Option<Argument>)| {
            let (ArgKind::Local { align }, Some(Argument::Local(size))) = (declared.kind, given)
            else {
                return 0;
            };
            // A `local void *` or `local char *` is often cast to something wider.
            let start = end
                .checked_next_multiple_of(align.max(16).into())
                .unwrap_or(u64::MAX);
            end = start.saturating_add(*size as u64);
            start
        };
        let offsets = code
            .info()
            .args
            .iter()
            .zip(&self.arguments)
            .map(place)
            .collect();
        (offsets, end)
    }

    /// CL_KERNEL_EXEC_INFO_SVM_PTRS
    pub fn set_svm_pointers(&mut self, pointers: Vec<GpuAddress>) -> Result<()> {
        let (set, strays) = PointerSet::resolve(pointers, &self.context.svm)?;
        self.check_list_room(set.named())?;
        self.log_strays(&strays, "SVM allocation");
        self.svm_pointers = Arc::new(set);
        Ok(())
    }

    /// CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT
    pub fn set_device_pointers(&mut self, pointers: Vec<GpuAddress>) -> Result<()> {
        let (mut buffers, mut strays) = (Vec::new(), Vec::new());
        for pointer in pointers {
            buffers.try_reserve(1).and(strays.try_reserve(1))?;
            match self.context.buffer_at(pointer) {
                Some((buffer, _)) => buffers.push(Arc::downgrade(&buffer)),
                None => strays.push(pointer),
            }
        }
        buffers.sort_unstable_by_key(Weak::as_ptr);
        buffers.dedup_by_key(|buffer| buffer.as_ptr());
        self.check_list_room(buffers.len())?;
        self.log_strays(&strays, "buffer with a device address");
        self.device_pointers = buffers.into();
        Ok(())
    }

    /// CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
    pub fn set_uses_system_svm(&mut self, uses: bool) -> Result<()> {
        ensure!(
            !uses
                || self
                    .context
                    .devices()
                    .iter()
                    .any(|device| device.has_system_svm()),
            CL_INVALID_OPERATION,
            "no device in the context has fine-grain system SVM"
        );
        self.uses_system_svm = Some(uses);
        Ok(())
    }

    fn check_list_room(&self, allocations: usize) -> Result<()> {
        let limits = self
            .context
            .devices()
            .iter()
            .map(|device| device.gpu.max_resident_objects);
        let room = limits
            .min()
            .unwrap_or(0)
            .saturating_sub(RESERVED_LIST_ENTRIES);
        ensure!(
            allocations <= room,
            CL_OUT_OF_RESOURCES,
            "the set names {allocations} allocations, but a submission has room for {room}"
        );
        Ok(())
    }

    fn log_strays(&self, strays: &[GpuAddress], expected: &str) {
        let name = &self.info().name;
        for stray in strays.iter().take(STRAYS_LOGGED) {
            match stray.0 {
                0 => tracing::info!("clSetKernelExecInfo: `{name}`: ignoring a NULL entry"),
                _ => tracing::info!(
                    "clSetKernelExecInfo: `{name}`: ignoring {stray:#}, which is in no {expected}"
                ),
            }
        }
        if let Some(more @ 1..) = strays.len().checked_sub(STRAYS_LOGGED) {
            tracing::info!("clSetKernelExecInfo: `{name}`: ignoring {more} more such entries");
        }
    }
}
