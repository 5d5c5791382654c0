//! A build, a compilation and a link, and which of their steps the cache saves.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;
use std::sync::Arc;

use super::binary::{Binary, BinaryKind};
use super::cache::{Cache, Key};
use super::discovery::Search;
use super::ir::linked_calls;
use super::library::Library;
use super::options::{CodeFlags, Options};
use super::outcome::{Failure, Outcome};
use super::per_process::Shared;
use super::places::Text;
use super::remedy::remedy;
use super::selection::select;
use super::source::{BROKEN_SEAL, Header, Source, contains};
use super::spirv::{self, Spirv, TEMPLATE_SOURCE, Template};
use super::steps::Steps;
use super::target::Target;
use super::toolchain::Toolchain;
use super::tools::{Form, Tools};
use super::workarounds::Workarounds;

pub(super) struct Compiler {
    pub search: Search,
    pub cache: Cache,
    library: Library,
    /// The names of the workarounds that are switched off.
    skipped: Vec<String>,
    /// The working toolchain for each processor. A search that fails is made again next time.
    chosen: Shared<HashMap<&'static str, Arc<Toolchain>>>,
    templates: Shared<HashMap<Key, Arc<Template>>>,
}

impl Compiler {
    pub fn new(search: Search, cache: Cache, skipped: Vec<String>) -> Self {
        Self {
            search,
            library: Library::new(cache.clone()),
            cache,
            skipped,
            chosen: Shared::new(),
            templates: Shared::new(),
        }
    }

    pub fn build(&self, text: &[u8], options: &Options, target: &Target) -> Outcome {
        self.with_steps(target, |steps, log| {
            steps.retrying(options, log, |options, log| {
                self.build_source(steps, &Source::new(text, &[], options)?, log)
            })
        })
    }

    pub fn compile(
        &self,
        text: &[u8],
        headers: &[Header],
        options: &Options,
        target: &Target,
    ) -> Outcome {
        self.with_steps(target, |steps, log| {
            let source = Source::new(text, headers, options)?;
            let bitcode = steps.front_end(&source, Form::Bitcode, log)?;
            let kind = BinaryKind::Object;
            Ok(Binary::module(kind, bitcode, source.flags(), target))
        })
    }

    pub fn build_spirv(&self, module: &Spirv, options: &Options, target: &Target) -> Outcome {
        self.with_steps(target, |steps, log| {
            let keep = options.save_temps.as_deref();
            let make = |log: &mut String| {
                let (ir, _) = self.read_spirv(steps, module, options, Form::Text, false, log)?;
                steps.back_end(&ir, options.flags, keep, log)
            };
            match keep {
                Some(_) => make(log),
                None => self.cached(steps, ("spirv", module, options.for_spirv()), log, make),
            }
        })
    }

    pub fn compile_spirv(&self, module: &Spirv, options: &Options, target: &Target) -> Outcome {
        self.with_steps(target, |steps, log| {
            self.cached(
                steps,
                ("spirv object", module, options.for_spirv()),
                log,
                |log| {
                    let (bitcode, _) =
                        self.read_spirv(steps, module, options, Form::Bitcode, false, log)?;
                    Ok(Binary::module(
                        BinaryKind::Object,
                        bitcode,
                        options.flags,
                        target,
                    ))
                },
            )
        })
    }

    /// What the front end is to a source. With `keeps_lines`, the module's own sources come too.
    pub fn read_spirv(
        &self,
        steps: &Steps,
        module: &Spirv,
        options: &Options,
        form: Form,
        keeps_lines: bool,
        log: &mut String,
    ) -> Result<(Vec<u8>, Vec<Text>), String> {
        let template = self.template(steps, &options.for_spirv(), log)?;
        let (ir, texts) =
            spirv::translate(module, &template, options, steps.tools.target, keeps_lines)?;
        match form {
            Form::Text => Ok((ir.into(), texts)),
            _ => {
                let marked = ir + linked_calls::MARK;
                Ok((steps.tools.join(&[marked.as_bytes()], form, log)?, texts))
            }
        }
    }

    fn template(
        &self,
        steps: &Steps,
        options: &Options,
        log: &mut String,
    ) -> Result<Arc<Template>, String> {
        let key = Key::of((
            "template",
            steps.tools.toolchain,
            steps.tools.target,
            options,
        ));
        if let Some(template) = self.templates.with(|all| all.get(&key).cloned()) {
            return Ok(template);
        }
        let ir = match self.cache.load(key) {
            Some(ir) => ir,
            None => {
                let source = Source::new(TEMPLATE_SOURCE, &[], options)?;
                (steps.front_end(&source, Form::Text, log))
                    .inspect(|ir| self.cache.store(key, ir))?
            }
        };
        let template = Arc::new(Template::parse(&ir)?);
        self.templates.with(|all| all.insert(key, template.clone()));
        Ok(template)
    }

    pub fn link(&self, inputs: &[&Binary], options: &Options, target: &Target) -> Outcome {
        self.with_steps(target, |steps, log| {
            let modules: Option<Vec<_>> = inputs.iter().map(|i| i.bitcode_for(target)).collect();
            let processor = target.processor;
            let modules = modules.ok_or_else(|| {
                format!("only objects and libraries for {processor} can be linked")
            })?;
            let flags = inputs.iter().map(|input| input.flags());
            let flags = flags.reduce(CodeFlags::merge).unwrap_or_default();
            if options.creates_library() {
                let bitcode = steps.tools.join(&modules, Form::Bitcode, log)?;
                return Ok(Binary::module(BinaryKind::Library, bitcode, flags, target));
            }
            let join = |log: &mut String| steps.tools.join(&modules, Form::Text, log);
            let mut uncacheable = None;
            if options.save_temps.is_none() {
                let result = self.cached(steps, ("link", &modules, flags), log, |log| {
                    let ir = join(log)?;
                    if reads_files(&ir) {
                        uncacheable = Some(ir);
                        return Err(String::new());
                    }
                    steps.back_end(&ir, flags, None, log)
                });
                if uncacheable.is_none() {
                    return result;
                }
            }
            let ir = uncacheable.map_or_else(|| join(log), Ok)?;
            self.executable(steps, &ir, flags, options, log)
        })
    }

    pub fn toolchain(&self, target: &Target) -> Result<Arc<Toolchain>, String> {
        self.chosen.with(|chosen| {
            if let Some(toolchain) = chosen.get(target.processor) {
                return Ok(toolchain.clone());
            }
            let toolchain = Arc::new(select(&self.search, target, &self.cache, &self.library)?);
            log::debug!("building for {} with {toolchain:?}", target.processor);
            chosen.insert(target.processor, toolchain.clone());
            Ok(toolchain)
        })
    }

    pub fn steps<'a>(&'a self, toolchain: &'a Toolchain, target: &'a Target) -> Steps<'a> {
        Steps {
            tools: Tools { toolchain, target },
            workarounds: Workarounds::new(toolchain, target, &self.skipped),
            library: &self.library,
        }
    }

    fn with_steps(
        &self,
        target: &Target,
        work: impl FnOnce(&Steps, &mut String) -> Result<Binary, String>,
    ) -> Outcome {
        let mut log = String::new();
        let result = match self.toolchain(target) {
            Ok(toolchain) => work(&self.steps(&toolchain, target), &mut log)
                .map_err(|why| (Failure::Failed, why)),
            Err(why) => {
                let remedy = remedy(&self.search, target);
                Err((Failure::NoCompiler, format!("{why}\nremedy: {remedy}")))
            }
        };
        let result = result.map_err(|(failure, reason)| {
            if !reason.is_empty() {
                let _ = writeln!(log, "error: {reason}");
            }
            log::debug!("build failed:\n{log}");
            failure
        });
        Outcome { log, result }
    }

    fn build_source(
        &self,
        steps: &Steps,
        source: &Source,
        log: &mut String,
    ) -> Result<Binary, String> {
        let Source { text, options, .. } = *source;
        if source.looks_self_contained() && options.save_temps.is_none() {
            let mut seal_broken = false;
            let result = self.cached(steps, ("source", text, options), log, |log| {
                let ir = steps.front_end(&source.sealed(), Form::Text, log);
                seal_broken = log.contains(BROKEN_SEAL)
                    || (ir.as_ref()).is_ok_and(|ir| contains(ir, BROKEN_SEAL) || reads_files(ir));
                match seal_broken {
                    true => Err(String::new()),
                    false => steps.back_end(&ir?, source.flags(), None, log),
                }
            });
            if !seal_broken {
                return result;
            }
            log.clear();
        }
        // Only the front end knows what such a source means today, so its output is the key.
        let ir = steps.front_end(source, Form::Text, log)?;
        self.executable(steps, &ir, source.flags(), options, log)
    }

    fn executable(
        &self,
        steps: &Steps,
        ir: &[u8],
        flags: CodeFlags,
        options: &Options,
        log: &mut String,
    ) -> Result<Binary, String> {
        let keep = options.save_temps.as_deref();
        let make = |log: &mut String| steps.back_end(ir, flags, keep, log);
        match keep.is_some() || reads_files(ir) {
            true => make(log),
            false => self.cached(steps, ("ir", ir, flags), log, make),
        }
    }

    /// The binary that `make` gives for `input`, and its part of the log.
    pub fn cached(
        &self,
        steps: &Steps,
        input: impl Hash,
        log: &mut String,
        make: impl FnOnce(&mut String) -> Result<Binary, String>,
    ) -> Result<Binary, String> {
        let Tools { toolchain, target } = steps.tools;
        let key = Key::of((toolchain, target, &steps.workarounds, input));
        let decode = |entry: Vec<u8>| {
            let (messages, bytes) = entry.split_at(memchr::memchr(0, &entry)?);
            let binary = Binary::from_bytes(&bytes[1..], target).ok()?;
            Some((String::from_utf8_lossy(messages).into_owned(), binary))
        };
        if let Some((messages, binary)) = self.cache.load(key).and_then(decode) {
            log::debug!("took the executable from the cache");
            *log += &messages;
            return Ok(binary);
        }
        let start = log.len();
        let binary = make(log)?;
        let entry = [&log.as_bytes()[start..], &[0], &binary.to_bytes()].concat();
        self.cache.store(key, &entry);
        Ok(binary)
    }
}

/// Whether inline assembly may make the back end read a file.
fn reads_files(ir: &[u8]) -> bool {
    contains(ir, ".incbin") || contains(ir, ".include")
}
