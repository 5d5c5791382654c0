//! `cl_khr_command_buffer_mutable_dispatch`: updates of recorded launches, and their queries.

use std::collections::BTreeMap;

use super::kernel::{clSetKernelArg, clSetKernelArgSVMPointer, clSetKernelExecInfo};
use super::launch::read_range;
use super::prelude::*;
use crate::cl::ffi::args::Arg;
use crate::cl::objects::{CommandBuffer, MutableCommand};
use crate::os::sync::Mutex;
use crate::runtime::{RecordedLaunch, Update};

pub const FIELDS: cl_mutable_dispatch_fields_khr = CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR
    | CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR
    | CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR
    | CL_MUTABLE_DISPATCH_ARGUMENTS_KHR
    | CL_MUTABLE_DISPATCH_EXEC_INFO_KHR;
pub const ASSERTS: cl_mutable_dispatch_asserts_khr =
    CL_MUTABLE_DISPATCH_ASSERT_NO_ADDITIONAL_WORK_GROUPS_KHR;

/// Gives the fields that may be updated, and what the application asserts.
pub fn read_launch_properties(
    properties: &Properties<cl_command_properties_khr>,
) -> Result<(
    cl_mutable_dispatch_fields_khr,
    cl_mutable_dispatch_asserts_khr,
)> {
    if let Some(name) = properties.repeated_name() {
        return Err(error!(
            CL_INVALID_VALUE,
            "property {name:#x} is given twice"
        ));
    }
    let (mut fields, mut asserts) = (FIELDS, 0);
    for (name, value) in properties.pairs() {
        match name {
            CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR if value & !FIELDS == 0 => fields = value,
            CL_MUTABLE_DISPATCH_ASSERTS_KHR if value & !ASSERTS == 0 => asserts = value,
            _ => {
                return Err(error!(
                    CL_INVALID_VALUE,
                    "{name:#x} with the value {value:#x} is no property of a launch"
                ));
            }
        }
    }
    Ok((fields, asserts))
}

pub fn clUpdateMutableCommandsKHR(
    buffer: Handle<CommandBuffer>,
    count: cl_uint,
    types: In<cl_command_buffer_update_type_khr>,
    configs: In<*const cl_mutable_dispatch_config_khr>,
) -> Result<()> {
    let buffer = buffer.get()?;
    ensure!(
        buffer.is_mutable,
        CL_INVALID_OPERATION,
        "the command buffer was not made with CL_COMMAND_BUFFER_MUTABLE_KHR"
    );
    buffer.with_contents(|contents| {
        let recording = &mut contents.recording;
        ensure!(
            recording.is_finalised(),
            CL_INVALID_OPERATION,
            "the command buffer has not been finalised"
        );
        // SAFETY: each has num_configs entries.
        let (types, configs) = unsafe {
            (
                types.list(count as usize, "config_types")?,
                configs.list(count as usize, "configs")?,
            )
        };
        let mut updates = BTreeMap::new();
        for (kind, config) in types.into_iter().zip(configs) {
            ensure!(
                kind == CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR,
                CL_INVALID_VALUE,
                "{kind} is no type of update"
            );
            // SAFETY: it is NULL, or the structure that its type names.
            let config = unsafe { In::from_raw(config).at(0) };
            let config =
                config.ok_or_else(|| error!(CL_INVALID_VALUE, "an entry of configs is NULL"))?;
            // SAFETY: it is NULL or a handle.
            let command = unsafe { Handle::<MutableCommand>::from_raw(config.command) }.get()?;
            ensure!(
                command.buffer.upgrade().as_ref() == Some(&buffer),
                CL_INVALID_MUTABLE_COMMAND_KHR,
                "the command is another command buffer's"
            );
            let so_far = updates.remove(&command.index).unwrap_or_else(|| Update {
                launch: recording.launch(command.index).clone(),
                arguments: Vec::new(),
            });
            // SAFETY: the application keeps to the specification.
            updates.insert(command.index, unsafe { apply(&config, &command, so_far) }?);
        }
        recording.update(updates)
    })
}

/// # Safety
/// The config's arrays must be as its counts and the command's dimensions say.
unsafe fn apply(
    config: &cl_mutable_dispatch_config_khr,
    command: &MutableCommand,
    update: Update,
) -> Result<Update> {
    let Update {
        launch: RecordedLaunch { kernel, mut range },
        mut arguments,
    } = update;
    ensure!(
        [0, range.dimensions].contains(&config.work_dim),
        CL_INVALID_OPERATION,
        "work_dim is {}, but the launch has {} dimensions",
        config.work_dim,
        range.dimensions
    );
    let sizes = [
        config.global_work_offset,
        config.global_work_size,
        config.local_work_size,
    ];
    // SAFETY: the caller's promise.
    let [offset, global, local] = sizes.map(|it| unsafe { In::from_raw(it) });
    for (is_given, field, what) in [
        (
            !offset.is_null(),
            CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR,
            "global offset",
        ),
        (
            !global.is_null(),
            CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR,
            "global size",
        ),
        (
            !local.is_null(),
            CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR,
            "local size",
        ),
        (
            config.num_args | config.num_svm_args > 0,
            CL_MUTABLE_DISPATCH_ARGUMENTS_KHR,
            "arguments",
        ),
        (
            config.num_exec_infos > 0,
            CL_MUTABLE_DISPATCH_EXEC_INFO_KHR,
            "exec info",
        ),
    ] {
        ensure!(
            !is_given || command.fields & field != 0,
            CL_INVALID_OPERATION,
            "the launch's properties do not let its {what} be updated"
        );
    }
    let given = read_range(range.dimensions, offset, global, Some(local))?;
    if !offset.is_null() {
        range.offset = given.offset;
    }
    if !global.is_null() {
        range.global = given.global;
    }
    range.local = given.local.or(range.local);

    // Each change is the call that an application would make, on a kernel of the command's own.
    let own = Ref::new(Kernel {
        runtime: Mutex::new(kernel),
        program: command.kernel.program.clone(),
    });
    // SAFETY: the caller's promise, and `own` outlives the calls that get its handle.
    unsafe {
        let kernel = || Handle::from_raw(own.raw());
        for it in In::from_raw(config.arg_list).list(config.num_args as usize, "arg_list")? {
            clSetKernelArg(
                kernel(),
                it.arg_index,
                it.arg_size,
                In::from_raw(it.arg_value),
            )?;
            arguments.push(it.arg_index as usize);
        }
        for it in
            In::from_raw(config.arg_svm_list).list(config.num_svm_args as usize, "arg_svm_list")?
        {
            clSetKernelArgSVMPointer(kernel(), it.arg_index, In::from_raw(it.arg_value))?;
            arguments.push(it.arg_index as usize);
        }
        for it in In::from_raw(config.exec_info_list)
            .list(config.num_exec_infos as usize, "exec_info_list")?
        {
            clSetKernelExecInfo(
                kernel(),
                it.param_name,
                it.param_value_size,
                In::from_raw(it.param_value),
            )?;
        }
    }
    let kernel = own.runtime.lock().clone();
    Ok(Update {
        launch: RecordedLaunch { kernel, range },
        arguments,
    })
}

pub fn clGetMutableCommandInfoKHR(
    command: Handle<MutableCommand>,
    name: cl_mutable_command_info_khr,
) -> Result<Info> {
    let command = command.get()?;
    let buffer = (command.buffer.upgrade()).ok_or_else(|| {
        error!(
            CL_INVALID_MUTABLE_COMMAND_KHR,
            "its command buffer has been released"
        )
    })?;
    let range = buffer.contents.lock().recording.launch(command.index).range;
    let sizes = |sizes: [usize; 3]| Info::list(sizes.into_iter().take(range.dimensions as usize));
    Ok(match name {
        CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR => Info::of(buffer.queue.raw()),
        CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR => Info::of(buffer.raw()),
        CL_MUTABLE_COMMAND_COMMAND_TYPE_KHR => Info::of(CL_COMMAND_NDRANGE_KERNEL),
        CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR => Info::list(command.properties.0.iter().copied()),
        CL_MUTABLE_DISPATCH_KERNEL_KHR => Info::of(command.kernel.raw()),
        CL_MUTABLE_DISPATCH_DIMENSIONS_KHR => Info::of(range.dimensions),
        CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR => sizes(range.offset),
        CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR => sizes(range.global),
        CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR => sizes(range.local.unwrap_or_default()),
        _ => return Err(unknown_query(name)),
    })
}
