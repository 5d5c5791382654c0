//! Creating kernels, and setting their arguments and exec info.

use super::prelude::*;
use crate::cl::ffi::args::Arg as _;
use crate::compiler::{Arg, ArgKind, ImageAccess};
use crate::hw::GpuAddress;
use crate::mm::UsmKinds;
use crate::os::sync::Mutex;
use crate::runtime::{Argument, MAX_EXEC_INFO_POINTERS};

impl Kernel {
    fn new(runtime: runtime::Kernel, program: &Ref<Program>) -> Ref<Self> {
        Ref::new(Self {
            runtime: Mutex::new(runtime),
            program: program.clone(),
        })
    }

    /// Sets an argument to what `value` makes of its declaration.
    fn set_argument(
        &self,
        index: cl_uint,
        value: impl FnOnce(&Arg) -> Result<Argument>,
    ) -> Result<()> {
        let mut kernel = self.runtime.lock();
        let argument = value(declaration(&kernel, index)?)?;
        kernel.set_argument(index as usize, argument);
        Ok(())
    }
}

pub fn declaration(kernel: &runtime::Kernel, index: cl_uint) -> Result<&Arg> {
    let info = kernel.info();
    (info.args.get(index as usize)).ok_or_else(|| {
        error!(
            CL_INVALID_ARG_INDEX,
            "`{}` has no argument {index}", info.name
        )
    })
}

pub fn clCreateKernel(program: Handle<Program>, name: Text) -> Result<Ref<Kernel>> {
    let program = program.get()?;
    let kernel = runtime::Kernel::new(&program.runtime, name.require("kernel_name")?)?;
    Ok(Kernel::new(kernel, &program))
}

pub fn clCreateKernelsInProgram(
    program: Handle<Program>,
    room: cl_uint,
    kernels: Array<cl_kernel>,
    count: Out<cl_uint>,
) -> Result<()> {
    let program = program.get()?;
    let code = program.runtime.executable()?;
    // One that is not the same on every device is left out.
    let made = code
        .kernels()
        .iter()
        .map(|kernel| runtime::Kernel::new(&program.runtime, kernel.name.as_bytes()));
    let made: Vec<_> = made.flatten().collect();
    let number = made.len() as cl_uint;
    if !kernels.is_null() {
        ensure!(
            room >= number,
            CL_INVALID_VALUE,
            "num_kernels is {room}, but the program has {number}"
        );
        let handles = made
            .into_iter()
            .map(|it| Kernel::new(it, &program).hand_out());
        // SAFETY: it has room for num_kernels.
        unsafe { kernels.put_all(&Vec::from_iter(handles)) };
    }
    count.put(number);
    Ok(())
}

pub fn clCloneKernel(source: Handle<Kernel>) -> Result<Ref<Kernel>> {
    let source = source.get()?;
    let copy = source.runtime.lock().clone();
    Ok(Kernel::new(copy, &source.program))
}

pub fn clRetainKernel(kernel: Handle<Kernel>) -> Result<()> {
    kernel.retain()
}

pub fn clReleaseKernel(kernel: Handle<Kernel>) -> Result<()> {
    kernel.release()
}

pub fn clSetKernelArg(
    kernel: Handle<Kernel>,
    index: cl_uint,
    size: usize,
    value: In<c_void>,
) -> Result<()> {
    let kernel = kernel.borrow()?;
    let check_size = |expected: usize| {
        ensure!(
            size == expected,
            CL_INVALID_ARG_SIZE,
            "argument {index} has {expected} bytes, not {size}"
        );
        Ok(())
    };
    let handle = || {
        check_size(size_of::<cl_mem>())?;
        // SAFETY: arg_value is NULL or has arg_size bytes.
        Result::Ok(unsafe { value.cast::<*mut c_void>().at(0) })
    };
    let mut runtime = kernel.runtime.lock();
    let declared = declaration(&runtime, index)?;
    let argument = match declared.kind {
        ArgKind::Value => {
            ensure!(
                !value.is_null(),
                CL_INVALID_ARG_VALUE,
                "argument {index} needs a value"
            );
            check_size(declared.size as usize)?;
            // SAFETY: arg_value has arg_size bytes.
            runtime.set_bytes(index as usize, unsafe { value.bytes(size, "arg_value") }?);
            return Ok(());
        }
        ArgKind::Local { .. } => {
            ensure!(
                value.is_null(),
                CL_INVALID_ARG_VALUE,
                "argument {index} is local memory, which takes no value"
            );
            Argument::Local(size)
        }
        ArgKind::Global | ArgKind::Constant => {
            match handle()?
                .map(as_handle::<Memory>)
                .filter(|it| !it.is_null())
            {
                None => Argument::SvmPointer(GpuAddress(0)),
                Some(handle) => {
                    let memory = handle.borrow()?;
                    (kernel.program.context).check_owns(&memory.context, "the buffer")?;
                    memory.check_is_buffer()?;
                    runtime.set_buffer(index as usize, &memory.runtime.region);
                    return Ok(());
                }
            }
        }
        ArgKind::Image {
            kind,
            has_depths,
            access,
        } => {
            let given = handle()?
                .ok_or_else(|| error!(CL_INVALID_ARG_VALUE, "argument {index} needs a value"))?;
            let memory = as_handle::<Memory>(given).borrow()?;
            (kernel.program.context).check_owns(&memory.context, "the image")?;
            let image = memory.image()?;
            let barred = match access {
                ImageAccess::Read => CL_MEM_WRITE_ONLY,
                ImageAccess::Write => CL_MEM_READ_ONLY,
                ImageAccess::ReadWrite => CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY,
            };
            ensure!(
                memory.flags & barred == 0,
                CL_INVALID_ARG_VALUE,
                "the image's flags bar the access that argument {index} declares"
            );
            ensure!(
                kind.is_none_or(|it| it == image.surface.kind)
                    && (image.surface.format.is_depth() || !has_depths),
                CL_INVALID_ARG_VALUE,
                "argument {index} is an {}, and the image is of another type",
                declared.type_name
            );
            Argument::Image(Arc::downgrade(&image.region), Box::new(image.surface))
        }
        ArgKind::Pipe { .. } => {
            let memory = as_handle::<Memory>(handle()?.unwrap_or_default()).borrow()?;
            (kernel.program.context).check_owns(&memory.context, "the pipe")?;
            memory.pipe()?;
            runtime.set_buffer(index as usize, &memory.runtime.region);
            return Ok(());
        }
        ArgKind::Sampler => {
            let sampler = as_handle::<Sampler>(handle()?.unwrap_or_default()).borrow()?;
            (kernel.program.context).check_owns(&sampler.context, "the sampler")?;
            Argument::Sampler(sampler.state)
        }
    };
    runtime.set_argument(index as usize, argument);
    Ok(())
}

/// For the value of an argument that takes an object.
fn as_handle<T>(value: *mut c_void) -> Handle<T> {
    // SAFETY: such a value is NULL or a handle.
    unsafe { Handle::from_raw(value) }
}

fn is_pointer(declared: &Arg) -> bool {
    matches!(declared.kind, ArgKind::Global | ArgKind::Constant)
}

pub fn clSetKernelArgSVMPointer(
    kernel: Handle<Kernel>,
    index: cl_uint,
    pointer: In<c_void>,
) -> Result<()> {
    let pointer = GpuAddress(pointer.address().0 as u64);
    set_pointer(kernel, index, Argument::SvmPointer(pointer))
}

pub fn clSetKernelArgMemPointerINTEL(
    kernel: Handle<Kernel>,
    index: cl_uint,
    pointer: Address,
) -> Result<()> {
    set_pointer(
        kernel,
        index,
        Argument::UsmPointer(GpuAddress(pointer.0 as u64)),
    )
}

#[inline]
fn set_pointer(kernel: Handle<Kernel>, index: cl_uint, pointer: Argument) -> Result<()> {
    kernel.borrow()?.set_argument(index, |declared| {
        ensure!(
            is_pointer(declared),
            CL_INVALID_ARG_VALUE,
            "argument {index} is not a global or constant pointer"
        );
        Ok(pointer)
    })
}

pub fn clSetKernelArgDevicePointerEXT(
    kernel: Handle<Kernel>,
    index: cl_uint,
    address: cl_ulong,
) -> Result<()> {
    let kernel = kernel.get()?;
    kernel.set_argument(index, |declared| {
        ensure!(
            is_pointer(declared),
            CL_INVALID_ARG_INDEX,
            "argument {index} is not a global or constant pointer"
        );
        let memory = &kernel.program.context.runtime.group.memory;
        Ok(Argument::device_address(GpuAddress(address), memory))
    })
}

pub fn clSetKernelExecInfo(
    kernel: Handle<Kernel>,
    name: cl_kernel_exec_info,
    size: usize,
    value: In<c_void>,
) -> Result<()> {
    set_exec_info(&mut kernel.borrow()?.runtime.lock(), name, size, value)
}

pub fn set_exec_info(
    kernel: &mut runtime::Kernel,
    name: cl_kernel_exec_info,
    size: usize,
    value: In<c_void>,
) -> Result<()> {
    ensure!(
        !value.is_null() || size == 0,
        CL_INVALID_VALUE,
        "param_value is NULL, but its size is {size}"
    );
    let pointers = || {
        ensure!(
            size.is_multiple_of(size_of::<GpuAddress>()),
            CL_INVALID_VALUE,
            "param_value_size, {size}, is not a multiple of a pointer's size"
        );
        match size / size_of::<GpuAddress>() {
            0 => Ok(Vec::new()),
            count if count > MAX_EXEC_INFO_POINTERS => Err(error!(
                CL_OUT_OF_RESOURCES,
                "the set has {count} pointers; the limit is {MAX_EXEC_INFO_POINTERS}"
            )),
            // SAFETY: param_value has param_value_size bytes.
            count => unsafe { value.cast::<GpuAddress>().list(count, "param_value") },
        }
    };
    let flag = || {
        ensure!(
            size == size_of::<cl_bool>(),
            CL_INVALID_VALUE,
            "param_value_size, {size}, is not that of a cl_bool"
        );
        // SAFETY: param_value has param_value_size bytes.
        Result::Ok(unsafe { value.cast::<cl_bool>().at(0) } != Some(CL_FALSE))
    };
    let kinds = match name {
        CL_KERNEL_EXEC_INFO_SVM_PTRS => return kernel.set_svm_pointers(pointers()?),
        CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => return kernel.set_usm_pointers(pointers()?),
        CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT => return kernel.set_device_pointers(pointers()?),
        CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => return kernel.set_uses_system_svm(flag()?),
        CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL => UsmKinds::HOST,
        CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL => UsmKinds::DEVICE,
        CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => UsmKinds::SHARED,
        CL_KERNEL_EXEC_INFO_SVM_INDIRECT_ACCESS_KHR => UsmKinds::all(),
        _ => return Err(unknown_query(name)),
    };
    kernel.set_indirect_access(kinds, flag()?);
    Ok(())
}
