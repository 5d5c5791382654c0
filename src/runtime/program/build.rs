//! Programs, and their build state on each device.

use std::sync::Arc;

use opencl_sys::{
    CL_BUILD_ERROR, CL_BUILD_IN_PROGRESS, CL_BUILD_NONE, CL_BUILD_SUCCESS, cl_build_status,
};

use super::checked::CheckedBuild;
use crate::command::{KernelCode, MemoryAt, Module};
use crate::compiler::{
    self, Binary, BinaryKind, CodeObject, Header, HostVariable, Options, Origin, Outcome,
    SpecialisationError, Spirv, Stage, Target,
};
use crate::error::{Error, Result, ensure, error};
use crate::mm::{DeviceIndex, MemoryRef, PerDevice};
use crate::os::sync::Mutex;
use crate::sched::DeviceGroup;

pub struct Program {
    source: Option<Vec<u8>>,
    spirv: Option<Mutex<Spirv>>,
    devices: Vec<DeviceIndex>,
    state: Mutex<State>,
    pub(super) group: Arc<DeviceGroup>,
}

struct State {
    builds: PerDevice<Build>,
    /// Each kernel holds a clone.
    kernels: Arc<()>,
}

#[derive(Clone)]
pub struct Build {
    pub status: cl_build_status,
    pub options: Vec<u8>,
    pub log: String,
    pub binary: Option<Binary>,
    module: Option<Arc<Module>>,
    /// Under RESCL_CHECK, where it can be had.
    checked: Option<CheckedBuild>,
}

impl Build {
    /// The code, after a build or link that made an executable.
    pub fn executable(&self) -> Option<&Arc<CodeObject>> {
        self.module.as_ref().map(|module| &module.code)
    }
}

impl Program {
    pub fn from_source(group: Arc<DeviceGroup>, source: Vec<u8>) -> Self {
        let devices = group.members.indices().collect();
        Self::new(group, Some(source), devices)
    }

    pub fn from_spirv(group: Arc<DeviceGroup>, bytes: &[u8]) -> Result<Self> {
        let module =
            Spirv::new(bytes).map_err(|reason| error!(CL_INVALID_VALUE, "il: {reason}"))?;
        let devices = group.members.indices().collect();
        Ok(Self {
            spirv: Some(Mutex::new(module)),
            ..Self::new(group, None, devices)
        })
    }

    pub fn from_binaries(group: Arc<DeviceGroup>, binaries: Vec<(DeviceIndex, Binary)>) -> Self {
        let devices = binaries.iter().map(|(device, _)| *device).collect();
        let mut program = Self::new(group, None, devices);
        for (device, binary) in binaries {
            program.state.get_mut().builds[device].binary = Some(binary);
        }
        program
    }

    fn new(group: Arc<DeviceGroup>, source: Option<Vec<u8>>, devices: Vec<DeviceIndex>) -> Self {
        let unbuilt = Build {
            status: CL_BUILD_NONE,
            options: Vec::new(),
            log: String::new(),
            binary: None,
            module: None,
            checked: None,
        };
        let state = State {
            builds: group.members.map(|_| unbuilt.clone()),
            kernels: Arc::default(),
        };
        Self {
            group,
            source,
            spirv: None,
            devices,
            state: Mutex::new(state),
        }
    }

    pub fn source(&self) -> Option<&[u8]> {
        self.source.as_deref()
    }

    /// With the specialisation constants as they are now.
    pub fn spirv(&self) -> Option<Spirv> {
        self.spirv.as_ref().map(|module| module.lock().clone())
    }

    /// `value` is asked for the bytes only if their size is right. They count from the next build on.
    pub fn specialise<'a>(
        &self,
        id: u32,
        size: usize,
        value: impl FnOnce() -> Result<&'a [u8]>,
    ) -> Result<()> {
        let module = self.spirv.as_ref();
        let mut module = module
            .ok_or_else(|| error!(CL_INVALID_PROGRAM, "the program was not made from SPIR-V"))?
            .lock();
        module
            .check_constant(id, size)
            .map_err(|problem| match problem {
                SpecialisationError::Id(_) => error!(CL_INVALID_SPEC_ID, "{problem}"),
                SpecialisationError::Size(_) => error!(CL_INVALID_VALUE, "{problem}"),
            })?;
        module.set_constant(id, value()?);
        Ok(())
    }

    pub fn devices(&self) -> &[DeviceIndex] {
        &self.devices
    }

    pub fn build_on(&self, device: DeviceIndex) -> Build {
        self.state.lock().builds[device].clone()
    }

    /// The code for the first device that has any.
    pub fn executable(&self) -> Result<Arc<CodeObject>> {
        let state = self.state.lock();
        state
            .builds
            .iter()
            .find_map(Build::executable)
            .cloned()
            .ok_or_else(not_built)
    }

    /// A variable of the code that runs on the device, and its first byte.
    pub fn variable(&self, device: DeviceIndex, name: &[u8]) -> Result<(MemoryAt, HostVariable)> {
        let build = &self.state.lock().builds[device];
        let plain = build.module.as_ref().ok_or_else(not_built)?;
        let module = (build.checked.as_ref())
            .and_then(|it| it.module.as_ref())
            .unwrap_or(plain);
        let variable = module.code.host_variables().named(name).ok_or_else(|| {
            error!(
                CL_INVALID_ARG_VALUE,
                "the program has no variable `{}` for the host",
                name.escape_ascii()
            )
        })?;
        let (memory, offset) = (MemoryRef::Whole(module.memory.clone()), variable.offset);
        Ok((MemoryAt { memory, offset }, variable))
    }

    /// The outer result tells whether the build could begin, the inner how it went.
    pub fn build(&self, devices: &[DeviceIndex], text: &[u8]) -> Result<Result<()>> {
        let options = self.parse_options(devices, text, Stage::Build)?;
        if let Some(module) = &self.spirv() {
            return self.run_on_spirv(devices, text, Stage::Build, module, &options);
        }
        let given = self.state.lock().builds.map(|build| build.binary.clone());
        ensure!(
            self.source.is_some() || devices.iter().all(|&device| given[device].is_some()),
            CL_INVALID_BINARY,
            "the program has neither source nor a binary for the device"
        );
        self.run(devices, text, Stage::Build, |device, target| {
            match (&self.source, &given[device]) {
                (Some(text), _) => {
                    let origin = Origin::Source {
                        text,
                        headers: &[],
                        options: &options,
                    };
                    (compiler::build(text, &options, target), origin)
                }
                (None, Some(binary)) if binary.kind() == BinaryKind::Executable => {
                    let (log, result) = (String::new(), Ok(binary.clone()));
                    (Outcome { log, result }, Origin::Bytes)
                }
                (None, binary) => (
                    compiler::link(&Vec::from_iter(binary), &options, target),
                    Origin::Bytes,
                ),
            }
        })
    }

    /// The results are as for `build`.
    pub fn compile(
        &self,
        devices: &[DeviceIndex],
        text: &[u8],
        headers: &[Header],
    ) -> Result<Result<()>> {
        if let Some(module) = &self.spirv() {
            let options = self.parse_options(devices, text, Stage::Compile)?;
            return self.run_on_spirv(devices, text, Stage::Compile, module, &options);
        }
        let source = (self.source())
            .ok_or_else(|| error!(CL_INVALID_OPERATION, "the program has no source"))?;
        let options = self.parse_options(devices, text, Stage::Compile)?;
        self.run(devices, text, Stage::Compile, |_, target| {
            let origin = Origin::Source {
                text: source,
                headers,
                options: &options,
            };
            (compiler::compile(source, headers, &options, target), origin)
        })
    }

    fn run_on_spirv(
        &self,
        devices: &[DeviceIndex],
        text: &[u8],
        stage: Stage,
        module: &Spirv,
        options: &Options,
    ) -> Result<Result<()>> {
        let step = match stage {
            Stage::Build => compiler::build_spirv,
            _ => compiler::compile_spirv,
        };
        self.run(devices, text, stage, |_, target| {
            (
                step(module, options, target),
                Origin::Spirv { module, options },
            )
        })
    }

    /// Once linking can begin there is a program, if only to hold the log.
    pub fn link(
        group: Arc<DeviceGroup>,
        devices: Vec<DeviceIndex>,
        text: &[u8],
        inputs: &[&Self],
    ) -> Result<(Self, Result<()>)> {
        let program = Self::new(group, None, devices);
        let options = program.parse_options(&[], text, Stage::Link)?;
        let mut parts = program.group.members.map(|_| Vec::new());
        for &device in &program.devices {
            let binaries = inputs
                .iter()
                .filter_map(|input| input.build_on(device).binary);
            parts[device].extend(binaries.filter(|binary| binary.kind() != BinaryKind::Executable));
            ensure!(
                [0, inputs.len()].contains(&parts[device].len()),
                CL_INVALID_OPERATION,
                "only some of the programs are compiled objects or libraries for a device"
            );
        }
        let linkable: Vec<_> = (program.devices.iter().copied())
            .filter(|&device| !parts[device].is_empty())
            .collect();
        ensure!(
            !linkable.is_empty(),
            CL_INVALID_OPERATION,
            "none of the programs is a compiled object or library"
        );
        let outcome = program.run(&linkable, text, Stage::Link, |device, target| {
            let checked = inputs
                .iter()
                .map(|it| Some(it.build_on(device).checked?.code));
            let origin = checked
                .collect::<Option<_>>()
                .map_or(Origin::Bytes, Origin::Link);
            (
                compiler::link(&Vec::from_iter(&parts[device]), &options, target),
                origin,
            )
        })?;
        Ok((program, outcome))
    }

    /// Bad options change nothing but the log, which is where users look.
    fn parse_options(&self, devices: &[DeviceIndex], text: &[u8], stage: Stage) -> Result<Options> {
        Options::of_application(text, stage).map_err(|problem| {
            let mut state = self.state.lock();
            for &device in devices {
                state.builds[device].log = format!("{problem}\n");
            }
            match stage {
                Stage::Build => error!(CL_INVALID_BUILD_OPTIONS, "{problem}"),
                Stage::Compile => error!(CL_INVALID_COMPILER_OPTIONS, "{problem}"),
                Stage::Link => error!(CL_INVALID_LINKER_OPTIONS, "{problem}"),
            }
        })
    }

    fn run<'a>(
        &self,
        devices: &[DeviceIndex],
        options: &[u8],
        stage: Stage,
        step: impl Fn(DeviceIndex, &Target) -> (Outcome, Origin<'a>),
    ) -> Result<Result<()>> {
        self.begin(devices, options)?;
        let mut overall = Ok(());
        for &device in devices {
            let member = &self.group.members[device];
            let (Outcome { mut log, result }, origin) = step(device, &member.target);
            let loaded = result.map_err(|_| failed(stage, &log)).and_then(|binary| {
                let load = |binary: &Binary| {
                    let load = |code| {
                        Module::load(code, &self.group.memory, device, member.gpu.chip.family)
                    };
                    binary.code_object().cloned().map(load).transpose()
                };
                let module = load(&binary)
                    .inspect_err(|error| log += &format!("loading the code: {error}\n"))?;
                let checked = CheckedBuild::of(&binary, origin, &member.target, load);
                Ok((binary, module, checked))
            });

            let build = &mut self.state.lock().builds[device];
            build.log = log;
            match loaded {
                Ok((binary, module, checked)) => {
                    (build.status, build.binary) = (CL_BUILD_SUCCESS, Some(binary));
                    (build.module, build.checked) = (module, checked);
                }
                Err(error) => {
                    build.status = CL_BUILD_ERROR;
                    overall = overall.and(Err(error));
                }
            }
        }
        Ok(overall)
    }

    fn begin(&self, devices: &[DeviceIndex], options: &[u8]) -> Result<()> {
        let mut state = self.state.lock();
        ensure!(
            Arc::strong_count(&state.kernels) == 1,
            CL_INVALID_OPERATION,
            "the program still has kernels"
        );
        ensure!(
            devices
                .iter()
                .all(|&device| state.builds[device].status != CL_BUILD_IN_PROGRESS),
            CL_INVALID_OPERATION,
            "an earlier build of the program has not ended"
        );
        for &device in devices {
            let build = &mut state.builds[device];
            (build.status, build.options, build.module) =
                (CL_BUILD_IN_PROGRESS, options.to_vec(), None);
            if self.source.is_some() || self.spirv.is_some() {
                (build.binary, build.checked) = (None, None);
            }
        }
        Ok(())
    }

    /// A kernel's code for each device of the context, and a token that bars rebuilding.
    pub(super) fn attach_kernel(
        &self,
        name: &[u8],
    ) -> Result<(PerDevice<Option<KernelCode>>, Arc<()>)> {
        let state = self.state.lock();
        let built = state.builds.iter().filter(|it| it.module.is_some()).count();
        let code = state.builds.map(|build| {
            let mut code = build.module.as_ref()?.kernel(name)?;
            code.checked = (build.checked.as_ref())
                .and_then(|it| it.module.as_ref()?.kernel(name).map(Box::new));
            Some(code)
        });
        let name = name.escape_ascii();
        match code.iter().flatten().count() {
            _ if built == 0 => Err(not_built()),
            0 => Err(error!(
                CL_INVALID_KERNEL_NAME,
                "the program has no kernel `{name}`"
            )),
            found if found < built => Err(error!(
                CL_INVALID_KERNEL_DEFINITION,
                "`{name}` is missing on a device"
            )),
            _ => Ok((code, state.kernels.clone())),
        }
    }
}

fn not_built() -> Error {
    error!(
        CL_INVALID_PROGRAM_EXECUTABLE,
        "the program has not been built"
    )
}

fn failed(stage: Stage, log: &str) -> Error {
    match stage {
        Stage::Build => error!(CL_BUILD_PROGRAM_FAILURE, "{log}"),
        Stage::Compile => error!(CL_COMPILE_PROGRAM_FAILURE, "{log}"),
        Stage::Link => error!(CL_LINK_PROGRAM_FAILURE, "{log}"),
    }
}
