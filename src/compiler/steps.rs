//! The steps from a source to an executable, with one toolchain and no cache of results.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::Serialize;

use super::binary::Binary;
use super::code_error::CodeObjectError;
use super::facts::{self, Facts};
use super::ir::module::Module;
use super::ir::{
    analysis, atomics, blocks, checks, controls, functions, images, indirect_calls, linked_calls,
    printf, sub_groups, tuning, unsupported, wave_sizes,
};
use super::kernel::KernelInfo;
use super::library::{Extract, Library};
use super::options::{CodeFlags, Options};
use super::places::{self, SourceTexts};
use super::source::Source;
use super::target::Target;
use super::tools::{BackEndSettings, Form, Tools};
use super::workarounds::Workarounds;

pub(super) struct Steps<'a> {
    pub tools: Tools<'a>,
    pub workarounds: Workarounds,
    pub library: &'a Library,
}

/// What the back end is given.
struct Program {
    parts: Vec<Part>,
    required_sizes: wave_sizes::Required,
    settings: BackEndSettings,
}

/// The kernels of one wave size.
struct Part {
    target: Target,
    module: Module,
    library: Arc<Extract>,
}

/// One run of the back end.
struct Attempt {
    /// What the code generator was given for each part.
    optimised: Vec<String>,
    binary: Binary,
}

impl Steps<'_> {
    /// OpenCL C to IR.
    pub fn front_end(
        &self,
        source: &Source,
        form: Form,
        log: &mut String,
    ) -> Result<Vec<u8>, String> {
        let corrections = self.workarounds.prelude();
        let mut messages = String::new();
        let ir = self.compile(&source.with_corrections(&corrections), form, &mut messages);
        let dialect = source.dialect(self.tools.target);
        if ir.is_err()
            && let Some(yielding) = dialect.yielding_names_in(&messages)
        {
            let (corrections, mut second) = (corrections + &yielding, String::new());
            if let Ok(ir) = self.compile(&source.with_corrections(&corrections), form, &mut second)
            {
                *log += &second;
                return Ok(ir);
            }
        }
        *log += &messages;
        ir
    }

    fn compile(&self, source: &Source, form: Form, log: &mut String) -> Result<Vec<u8>, String> {
        let mut messages = String::new();
        let ir = self.tools.front_end(source, &[], form, &mut messages);
        let dialect = source.dialect(self.tools.target);
        if dialect.objects_only_to_reported_extensions(&messages) {
            return (self.tools).front_end(source, &["-Wno-ignored-pragmas"], form, log);
        }
        *log += &messages;
        ir
    }

    /// The front end's IR to an executable. `-save-temps` gives the start of paths in `keep`.
    ///
    /// Kernels get room for the largest work-groups. Those that then run out of registers are built
    /// again for smaller ones.
    pub fn back_end(
        &self,
        ir: &[u8],
        mut flags: CodeFlags,
        keep: Option<&Path>,
        log: &mut String,
    ) -> Result<Binary, String> {
        let mut module = Module::parse(ir);
        linked_calls::reconcile(&mut module)?;
        let reads_grid = functions::reads_hardware_grid(&module);
        flags.set(CodeFlags::READS_HARDWARE_GRID, reads_grid);
        // The analysis takes all such reads to be those of the driver's own built-in functions.
        let reads_hidden_arguments = module.declares(|name| name.ends_with(".implicitarg.ptr"));
        // It likewise takes every descriptor to be an image argument's.
        let defies_analysis = reads_hidden_arguments || images::makes_descriptors(&module);
        self.complete(&mut module, log)?;
        let program = self.program(module, flags, log)?;
        let facts = |parts: &[Module]| match defies_analysis {
            true => Vec::new(),
            false => {
                let facts = parts.iter().flat_map(|it| analysis::facts_of(it).0);
                vec![in_section(facts::SECTION, &Facts(facts.collect()))]
            }
        };
        let attempt =
            |narrow: &[&str], log: &mut String| self.attempt(&program, narrow, facts, log);
        let mut best = attempt(&[], log)?;
        let cramped: Vec<&str> = (best.kernels())
            .filter(|k| k.spilled_registers > 0 && k.required_work_group_size.is_none())
            .map(|k| k.name.as_str())
            .collect();
        if !cramped.is_empty() && !flags.contains(CodeFlags::OWN_GROUP_LIMITS) {
            log::debug!("building {cramped:?} again for smaller work-groups");
            let second = attempt(&cramped, log)?;
            if second.spills() < best.spills() {
                best = second;
            }
        }
        self.save(keep, ir, &best, &program, log)?;
        Ok(best.binary)
    }

    /// The same with the debugger's checks, from IR with debug information. `plain` is what
    /// `back_end` has made of the same source.
    pub fn checked_back_end(
        &self,
        ir: &[u8],
        plain: &Binary,
        texts: &mut SourceTexts,
        finds_races: bool,
        keep: Option<&Path>,
        log: &mut String,
    ) -> Result<Binary, String> {
        let mut module = Module::parse(ir);
        linked_calls::reconcile(&mut module)?;
        // The checks strip the debug information, so a copy can share its kernel's.
        functions::copy_called_kernels_with(&mut module, |line| Some(line.into()));
        self.complete(&mut module, log)?;
        let places = checks::add(&mut module, texts, finds_races);
        let program = self.program(module, plain.flags(), log)?;
        let kernels = plain.code_object().map_or(&[][..], |code| code.kernels());
        let is_narrow = |it: &&KernelInfo| {
            it.max_work_group_size <= functions::NARROW_GROUP
                && it.required_work_group_size.is_none()
        };
        let narrow = Vec::from_iter(kernels.iter().filter(is_narrow).map(|it| &*it.name));
        let sections = |_: &[Module]| {
            let facts = in_section(facts::SECTION, &Facts::with_checks(kernels));
            vec![facts, in_section(places::SECTION, &places)]
        };
        let built = self.attempt(&program, &narrow, sections, log)?;
        self.save(keep, ir, &built, &program, log)?;
        Ok(built.binary)
    }

    /// Runs a build, and again with other options if clang may have dropped a function's body.
    pub fn retrying<T>(
        &self,
        options: &Options,
        log: &mut String,
        build: impl Fn(&Options, &mut String) -> Result<T, String>,
    ) -> Result<T, String> {
        let built = build(options, log);
        let retry = self.workarounds.options_if_undefined(options);
        if let Some(options) = retry.filter(|_| built.is_err() && log.contains("undefined ")) {
            let mut second_log = String::new();
            if let Ok(built) = build(&options, &mut second_log) {
                *log = second_log;
                return Ok(built);
            }
        }
        built
    }

    /// Makes the edits that come before the optimiser.
    fn complete(&self, module: &mut Module, log: &mut String) -> Result<(), String> {
        unsupported::refuse(module)?;
        indirect_calls::lower(module)?;
        blocks::lower(module);
        if !self.tools.target.has_images() {
            images::leave_out(module, log)?;
        }
        printf::lower(module)?;
        functions::lower_traps(module);
        self.workarounds.edit_before_optimising(module);
        Ok(())
    }

    fn program(
        &self,
        mut module: Module,
        flags: CodeFlags,
        log: &mut String,
    ) -> Result<Program, String> {
        images::define_samplers(&mut module);
        let required_sizes = wave_sizes::required(&module, self.tools.target)?;
        sub_groups::answer_library(&mut module, !required_sizes.is_empty());
        functions::inline_single_calls(&mut module);
        let settings = self.workarounds.settings(&module, flags);
        let mut parts = Vec::new();
        for (wave_size, mut module) in
            wave_sizes::split(module, &required_sizes, self.tools.target.wave_size)
        {
            let target = Target {
                wave_size,
                ..self.tools.target.clone()
            };
            wave_sizes::state(&mut module, &target);
            controls::define(&mut module, &target, flags)?;
            let tools = self.tools_for(&target);
            let library =
                (self.library).extract_for(&module, flags, tools, &self.workarounds, log)?;
            parts.push(Part {
                target,
                module,
                library,
            });
        }
        Ok(Program {
            parts,
            required_sizes,
            settings,
        })
    }

    fn tools_for<'a>(&'a self, target: &'a Target) -> Tools<'a> {
        Tools {
            target,
            ..self.tools
        }
    }

    /// `sections` gives the variables that describe the optimised parts to the driver.
    fn attempt(
        &self,
        Program {
            parts,
            required_sizes,
            settings,
        }: &Program,
        narrow: &[&str],
        sections: impl Fn(&[Module]) -> Vec<String>,
        log: &mut String,
    ) -> Result<Attempt, String> {
        let mut modules = Vec::new();
        for part in parts {
            let mut module = part.module.clone();
            if !settings.flags.contains(CodeFlags::OWN_GROUP_LIMITS) {
                functions::widen_groups(&mut module, narrow);
            }
            let tools = self.tools_for(&part.target);
            let optimised = tools.optimise(module, &part.library.bitcode, settings, log)?;
            modules.push(Module::parse(&optimised));
        }
        let mut sections = sections(&modules);
        if !required_sizes.is_empty() {
            sections.push(in_section(wave_sizes::SECTION, required_sizes));
        }
        let counts =
            wave_sizes::Required::from_iter(modules.iter().flat_map(wave_sizes::required_counts));
        if !counts.is_empty() {
            sections.push(in_section(wave_sizes::COUNTS_SECTION, &counts));
        }
        modules[0].globals.extend(sections);
        let (mut optimised, mut objects) = (Vec::new(), Vec::new());
        for (mut module, Part { target, .. }) in modules.into_iter().zip(parts) {
            tuning::rename_fence_marks(&mut module, self.tools.toolchain.back_end.version.0);
            tuning::keep_conversions_narrow(&mut module);
            self.workarounds.edit_after_optimising(&mut module);
            atomics::route_over_pcie(&mut module, target, settings.flags)?;
            checks::finish(&mut module, target.wave_size);
            let text = module.to_string();
            objects.push(self.tools_for(target).object(&text, settings, log)?);
            optimised.push(text);
        }
        let elf = self.tools.link(&objects, log)?;
        let lld = self.tools.toolchain.lld.display();
        match Binary::executable(elf, settings.flags, self.tools.target) {
            Ok(binary) => Ok(Attempt { optimised, binary }),
            Err(error @ CodeObjectError::Unsupported { .. }) => Err(error.to_string()),
            Err(error) => Err(format!("{lld} wrote no usable code: {error}")),
        }
    }

    fn save(
        &self,
        prefix: Option<&Path>,
        ir: &[u8],
        built: &Attempt,
        program: &Program,
        log: &mut String,
    ) -> Result<(), String> {
        static SAVED: AtomicU32 = AtomicU32::new(0);
        let Some(prefix) = prefix else {
            return Ok(());
        };
        for (optimised, part) in built.optimised.iter().zip(&program.parts) {
            let tools = self.tools_for(&part.target);
            let assembly = tools.generate(optimised, Form::Assembly, &program.settings, log)?;
            let files = [
                ("front.ll", ir),
                ("ll", optimised.as_bytes()),
                ("s", &assembly),
            ];
            let number = SAVED.fetch_add(1, Ordering::Relaxed);
            let processor = self.tools.target.processor;
            for (extension, content) in files {
                let mut path = prefix.as_os_str().to_owned();
                path.push(format!("_{number}_{processor}.{extension}"));
                if let Err(error) = std::fs::write(&path, content) {
                    let _ = writeln!(log, "warning: cannot save {}: {error}", path.display());
                }
            }
        }
        Ok(())
    }
}

/// A variable in LLVM IR that puts a value, as JSON, in a section of the code object.
fn in_section(section: &str, value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("the keys are strings");
    let (size, text) = (json.len(), json.replace('\\', r"\5C").replace('"', r"\22"));
    let name = section.replacen('.', "__", 1);
    format!(
        r#"@{name} = hidden addrspace(4) constant [{size} x i8] c"{text}", section "{section}""#
    )
}

impl Attempt {
    fn kernels(&self) -> impl Iterator<Item = &KernelInfo> {
        let code = self.binary.code_object();
        code.into_iter().flat_map(|code| code.kernels())
    }

    fn spills(&self) -> u64 {
        self.kernels().map(|k| u64::from(k.spilled_registers)).sum()
    }
}
