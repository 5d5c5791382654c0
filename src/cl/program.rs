//! Creating and building programs.

use super::context::{ObjectCallback, check_user_data};
use super::handle::lookup_all;
use super::prelude::*;
use crate::compiler::{Binary, Header};

pub(super) struct Program {
    pub runtime: runtime::Program,
    pub context: Ref<Context>,
}

impl Program {
    /// The position in the context of one of the program's devices.
    pub fn position(&self, device: &Ref<Device>) -> Result<usize> {
        let position = self.context.position(device)?;
        ensure!(
            self.runtime.devices().contains(&position),
            CL_INVALID_DEVICE,
            "the device is not one of the program's"
        );
        Ok(position)
    }

    fn chosen(&self, count: cl_uint, devices: In<cl_device_id>) -> Result<Vec<usize>> {
        chosen(count, devices, self.runtime.devices(), |device| {
            self.position(device)
        })
    }
}

/// The positions of the listed devices, each once; `all` if none is listed.
fn chosen(
    count: cl_uint,
    devices: In<cl_device_id>,
    all: &[usize],
    position: impl Fn(&Ref<Device>) -> Result<usize>,
) -> Result<Vec<usize>> {
    let listed = lookup_all(devices.list(count as usize, "device_list")?)?;
    let listed = listed.iter().map(position).collect::<Result<Vec<_>>>()?;
    Ok(all
        .iter()
        .copied()
        .filter(|device| count == 0 || listed.contains(device))
        .collect())
}

/// Builds end before their call returns, so the callback comes from the calling thread.
fn notify(program: &Ref<Program>, callback: ObjectCallback, user_data: Address) {
    if let Some(callback) = callback {
        // SAFETY: the application's own function, with a live program.
        unsafe { callback(program.raw(), user_data.pointer()) }
    }
}

pub(super) fn clCreateProgramWithSource(
    context: Handle<Context>,
    count: cl_uint,
    strings: Out<*const c_char>,
    lengths: In<usize>,
) -> Result<Ref<Program>> {
    let context = context.get()?;
    let mut source = Vec::new();
    for (index, string) in strings
        .as_input()
        .pointers(count as usize, "strings")?
        .iter()
        .enumerate()
    {
        let counted = string.cast::<c_void>();
        let piece = match lengths.at(index) {
            None | Some(0) => string.required_text("a string")?,
            Some(length) => counted.bytes(length, "a string")?,
        };
        // Many programs count the terminator into the length.
        let piece = piece.strip_suffix(&[0]).unwrap_or(piece);
        source.try_reserve(piece.len())?;
        source.extend_from_slice(piece);
    }
    let runtime = runtime::Program::from_source(context.runtime.clone(), source);
    Ok(Ref::new(Program { runtime, context }))
}

pub(super) fn clCreateProgramWithBinary(
    context: Handle<Context>,
    count: cl_uint,
    devices: In<cl_device_id>,
    lengths: In<usize>,
    binaries: Out<*const u8>,
    statuses: Out<cl_int>,
) -> Result<Ref<Program>> {
    let context = context.get()?;
    let devices: Vec<Ref<Device>> = lookup_all(devices.full_list(count as usize, "device_list")?)?;
    let positions = devices
        .iter()
        .map(|device| context.position(device))
        .collect::<Result<Vec<_>>>()?;
    let lengths = lengths.full_list(devices.len(), "lengths")?;
    let binaries = binaries.as_input().pointers(devices.len(), "binaries")?;

    let parse = |index: usize| {
        ensure!(
            lengths[index] > 0,
            CL_INVALID_VALUE,
            "binary {index} is empty"
        );
        let binary = binaries[index].cast::<c_void>();
        Binary::from_bytes(
            binary.bytes(lengths[index], "a binary")?,
            context.runtime.target(positions[index]),
        )
        .map(|binary| (positions[index], binary))
        .map_err(|problem| error!(CL_INVALID_BINARY, "binary {index}: {problem}"))
    };
    let parsed: Vec<_> = (0..devices.len()).map(parse).collect();
    let status = |outcome: &Result<_>| {
        outcome
            .as_ref()
            .map_or_else(|error| error.code, |_| CL_SUCCESS)
    };
    statuses.put_all(&Vec::from_iter(parsed.iter().map(status)));

    let binaries = parsed.into_iter().collect::<Result<_>>()?;
    let runtime = runtime::Program::from_binaries(context.runtime.clone(), binaries);
    Ok(Ref::new(Program { runtime, context }))
}

pub(super) fn clCreateProgramWithBuiltInKernels(
    context: Handle<Context>,
    count: cl_uint,
    devices: In<cl_device_id>,
    _names: In<c_char>,
) -> Result<Ref<Program>> {
    let context = context.get()?;
    for device in lookup_all(devices.full_list(count as usize, "device_list")?)? {
        context.position(&device)?;
    }
    Err(error!(
        CL_INVALID_VALUE,
        "the devices have no built-in kernels"
    ))
}

pub(super) fn clRetainProgram(program: Handle<Program>) -> Result<()> {
    program.retain()
}

pub(super) fn clReleaseProgram(program: Handle<Program>) -> Result<()> {
    program.release()
}

pub(super) fn clBuildProgram(
    program: Handle<Program>,
    count: cl_uint,
    devices: In<cl_device_id>,
    options: In<c_char>,
    callback: ObjectCallback,
    user_data: Address,
) -> Result<()> {
    let program = program.get()?;
    let devices = program.chosen(count, devices)?;
    check_user_data(callback, user_data)?;
    let outcome = program
        .runtime
        .build(&devices, options.text().unwrap_or_default())?;
    notify(&program, callback, user_data);
    outcome
}

pub(super) fn clCompileProgram(
    program: Handle<Program>,
    count: cl_uint,
    devices: In<cl_device_id>,
    options: In<c_char>,
    header_count: cl_uint,
    headers: In<cl_program>,
    header_names: Out<*const c_char>,
    callback: ObjectCallback,
    user_data: Address,
) -> Result<()> {
    let program = program.get()?;
    let devices = program.chosen(count, devices)?;
    check_user_data(callback, user_data)?;
    let names = header_names
        .as_input()
        .cast::<usize>()
        .list(header_count as usize, "header_include_names")?;
    let sources: Vec<Ref<Program>> =
        lookup_all(headers.list(header_count as usize, "input_headers")?)?;
    let header = |(name, header): (usize, Ref<Program>)| {
        let name = Address(name)
            .elements::<c_char>()
            .required_text("a header's name")?
            .to_vec();
        let source = header
            .runtime
            .source()
            .ok_or_else(|| error!(CL_INVALID_OPERATION, "a header has no source"))?;
        Ok(Header {
            name,
            source: source.to_vec(),
        })
    };
    let headers = names
        .into_iter()
        .zip(sources)
        .map(header)
        .collect::<Result<Vec<_>>>()?;
    let outcome =
        program
            .runtime
            .compile(&devices, options.text().unwrap_or_default(), &headers)?;
    notify(&program, callback, user_data);
    outcome
}

pub(super) fn clLinkProgram(
    context: Handle<Context>,
    count: cl_uint,
    devices: In<cl_device_id>,
    options: In<c_char>,
    input_count: cl_uint,
    inputs: In<cl_program>,
    callback: ObjectCallback,
    user_data: Address,
) -> Result<(Ref<Program>, Result<()>)> {
    let context = context.get()?;
    let all = Vec::from_iter(0..context.devices.len());
    let devices = chosen(count, devices, &all, |device| context.position(device))?;
    check_user_data(callback, user_data)?;
    let inputs: Vec<Ref<Program>> =
        lookup_all(inputs.full_list(input_count as usize, "input_programs")?)?;
    let foreign = inputs.iter().any(|input| input.context != context);
    ensure!(
        !foreign,
        CL_INVALID_PROGRAM,
        "an input belongs to another context"
    );

    let inputs = Vec::from_iter(inputs.iter().map(|input| &input.runtime));
    let options = options.text().unwrap_or_default();
    let (runtime, outcome) =
        runtime::Program::link(context.runtime.clone(), devices, options, &inputs)?;
    let program = Ref::new(Program { runtime, context });
    notify(&program, callback, user_data);
    Ok((program, outcome))
}
