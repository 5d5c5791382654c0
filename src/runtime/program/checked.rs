//! The second build of a program under RESCL_CHECK, whose kernels check their own accesses.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use crate::command::Module;
use crate::compiler::{self, ArgKind, Binary, Checked, CodeObject, KernelInfo, Origin, Target};
use crate::error::Result;
use crate::os::{Check, SETTINGS};

#[derive(Clone)]
pub struct CheckedBuild {
    pub code: Checked,
    /// If it is an executable.
    pub module: Option<Arc<Module>>,
}

impl CheckedBuild {
    /// Says why, if the check is on and there is none.
    pub fn of(
        plain: &Binary,
        origin: Origin<'_>,
        target: &Target,
        load: impl Fn(&Binary) -> Result<Option<Arc<Module>>>,
    ) -> Option<Self> {
        static TOLD_OF_BINARIES: Once = Once::new();
        if !SETTINGS.check.is_on() {
            return None;
        }
        let is_binary = matches!(origin, Origin::Bytes);
        let built = compiler::add_checks(plain, origin, SETTINGS.check == Check::All, target)
            .and_then(|code| {
                if (plain.code_object().zip(code.binary.code_object()))
                    .is_some_and(|(plain, it)| would_split_variables(plain, it))
                {
                    return Err("its checked code needs more local memory".into());
                }
                let module = load(&code.binary).map_err(|error| error.to_string())?;
                Ok(Self { code, module })
            });
        let tell = |reason: &String| {
            log::warn!(
                "the check sees only page faults and damaged canaries of a program's kernels, and \
                 no lines, because {reason}"
            );
        };
        match &built {
            Err(reason) if is_binary => TOLD_OF_BINARIES.call_once(|| tell(reason)),
            Err(reason) => tell(reason),
            Ok(_) => {}
        }
        built.ok()
    }
}

/// A launch whose local memory does not fit runs the plain code, which has variables of its own. Only
/// a `local` argument can bring that about.
fn would_split_variables(plain: &CodeObject, checked: &CodeObject) -> bool {
    let own_bytes = |it: &KernelInfo| it.descriptor.group_segment_size;
    let plain_bytes =
        HashMap::<_, _>::from_iter(plain.kernels().iter().map(|it| (&it.name, own_bytes(it))));
    let may_not_fit = |kernel: &KernelInfo| {
        plain_bytes.get(&kernel.name) < Some(&own_bytes(kernel))
            && (kernel.args.iter()).any(|it| matches!(it.kind, ArgKind::Local { .. }))
    };
    plain.global_variable_bytes() > 0 && checked.kernels().iter().any(may_not_fit)
}
