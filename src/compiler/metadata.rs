//! The MessagePack note in which a version 5 code object describes its kernels.

use serde::Deserialize;

use super::code_error::{CodeObjectError, ensure};
use super::hidden::{HiddenArgs, Place};
use super::ir::wave_sizes::Required;
use super::kernel::{Abi, Arg, ArgKind, ImageAccess, KernelDescriptor, KernelInfo, Runtime};
use super::symbols::name_of;
use super::target::Target;
use crate::cmdstream::image::ImageType;

const MAX_KERNARG_BYTES: u32 = 1 << 20;
const MAX_WORK_GROUP_SIZE: u32 = 1024;

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.version")]
    version: [u32; 2],
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<KernelNote>,
}

#[derive(Deserialize)]
pub(super) struct KernelNote {
    #[serde(rename = ".name")]
    name: String,
    /// The symbol of the kernel descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    args: Vec<ArgNote>,
    #[serde(rename = ".kernarg_segment_size")]
    kernarg_size: u32,
    #[serde(rename = ".kernarg_segment_align")]
    kernarg_align: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_size: Option<[u32; 3]>,
    #[serde(rename = ".workgroup_size_hint")]
    size_hint: Option<[u32; 3]>,
    #[serde(rename = ".vec_type_hint")]
    type_hint: Option<String>,
    #[serde(rename = ".uniform_work_group_size", default)]
    uniform: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    dynamic_stack: bool,
    #[serde(rename = ".vgpr_spill_count", default)]
    spills: u32,
    #[serde(rename = ".wavefront_size")]
    wave_size: u32,
}

#[derive(Deserialize)]
struct ArgNote {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
    #[serde(rename = ".address_space")]
    address_space: Option<String>,
    #[serde(rename = ".pointee_align")]
    pointee_align: Option<u32>,
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".type_name", default)]
    type_name: String,
    #[serde(rename = ".access")]
    access: Option<String>,
    #[serde(rename = ".is_const", default)]
    is_const: bool,
    #[serde(rename = ".is_restrict", default)]
    is_restrict: bool,
    #[serde(rename = ".is_volatile", default)]
    is_volatile: bool,
}

pub(super) fn parse(bytes: &[u8], target: &Target) -> Result<Vec<KernelNote>, CodeObjectError> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(16);
    let note = Note::deserialize(&mut reader)?;
    ensure(note.version == [1, 2], "it is not of version 5")?;
    // The triple's last part, the environment, is empty up to LLVM 22 and `unknown` after it.
    let same_gpu = note.target.splitn(5, '-').nth(4) == Some(&target.id())
        && note
            .kernels
            .iter()
            .all(|k| target.wave_sizes().contains(&k.wave_size));
    ensure(same_gpu, "it is for another GPU")?;
    Ok(note.kernels)
}

impl ArgNote {
    fn as_image(&self) -> Option<ArgKind> {
        let kind = match self.type_name.as_str() {
            "image1d_t" => Some(ImageType::Image1d),
            "image1d_array_t" => Some(ImageType::Image1dArray),
            "image1d_buffer_t" => Some(ImageType::Image1dBuffer),
            "image2d_t" | "image2d_depth_t" => Some(ImageType::Image2d),
            "image2d_array_t" | "image2d_array_depth_t" => Some(ImageType::Image2dArray),
            "image3d_t" => Some(ImageType::Image3d),
            _ => None,
        };
        Some(ArgKind::Image {
            kind,
            has_depths: kind.is_some() && self.type_name.contains("depth"),
            access: match self.access.as_deref()? {
                "read_only" => ImageAccess::Read,
                "write_only" => ImageAccess::Write,
                _ => ImageAccess::ReadWrite,
            },
        })
    }
}

impl KernelNote {
    pub fn into_info(
        self,
        descriptor: KernelDescriptor,
        entry_offset: u64,
        abi: Abi,
        required_sizes: &Required,
    ) -> Result<KernelInfo, CodeObjectError> {
        ensure(
            self.kernarg_size <= MAX_KERNARG_BYTES && self.kernarg_align.is_power_of_two(),
            "a kernel's arguments are over 1 MiB or have no valid alignment",
        )?;
        let volume = |size: [u32; 3]| size.into_iter().fold(1, u32::saturating_mul);
        let max_work_group_size = self.required_size.map_or(self.max_size, volume);
        if !(1..=MAX_WORK_GROUP_SIZE.min(self.max_size)).contains(&max_work_group_size) {
            return Err(self.unsupported(&format!("work-groups of {max_work_group_size} items")));
        }
        let offset_of = |kind: &str| {
            self.args
                .iter()
                .find(|it| it.kind == kind)
                .map(|it| it.offset)
        };
        let hidden_offset = offset_of("hidden_block_count_x");
        let hidden_end =
            hidden_offset.map(|start| start.saturating_add(size_of::<HiddenArgs>() as u32));
        ensure(
            hidden_end <= Some(self.kernarg_size),
            "the hidden arguments are cut short",
        )?;
        let mut args = Vec::new();
        for arg in &self.args {
            if let Some(name) = arg.kind.strip_prefix("hidden_") {
                if let Place::At(place) =
                    Place::of(name).ok_or_else(|| self.unsupported(&arg.kind))?
                {
                    let expected = hidden_offset.map(|start| start + place as u32);
                    ensure(
                        expected == Some(arg.offset),
                        "a hidden argument is out of place",
                    )?;
                }
            } else {
                let inside = arg.offset.saturating_add(arg.size)
                    <= hidden_offset.unwrap_or(self.kernarg_size);
                ensure(inside, "an argument lies outside its kernel's segment")?;
                args.push(self.explicit(arg)?);
            }
        }
        let prints = offset_of("hidden_printf_buffer").is_some();
        let may_trap = offset_of("hidden_multigrid_sync_arg").is_some() && abi != Abi::V1;
        let required_sub_group_size = required_sizes.get(&self.name).copied();
        Ok(KernelInfo {
            attributes: self.attributes(required_sub_group_size),
            required_sub_group_size,
            required_sub_group_count: None,
            has_whole_sub_groups: !required_sizes.is_empty(),
            name: name_of(&self.name).into(),
            entry_offset,
            descriptor,
            kernarg_size: self.kernarg_size,
            kernarg_align: self.kernarg_align,
            max_work_group_size,
            required_work_group_size: self.required_size,
            uniform_work_groups: self.uniform != 0,
            can_be_split: abi == Abi::V2 { can_be_split: true },
            uses_dynamic_stack: self.dynamic_stack,
            spilled_registers: self.spills,
            args,
            hidden_offset,
            prints,
            may_trap,
            runtime: Runtime::Unknown,
            reaches_beyond_arguments: true,
            writes_beyond_arguments: true,
            may_poll: true,
        })
    }

    fn explicit(&self, arg: &ArgNote) -> Result<Arg, CodeObjectError> {
        let align = arg.pointee_align.unwrap_or(1);
        let kind = match (arg.kind.as_str(), arg.address_space.as_deref(), arg.size) {
            ("by_value", _, _) => ArgKind::Value,
            ("global_buffer", Some("global"), 8) => ArgKind::Global,
            ("global_buffer", Some("constant"), 8) => ArgKind::Constant,
            ("dynamic_shared_pointer", _, 4) if align.is_power_of_two() => ArgKind::Local { align },
            ("image", _, 8) if let Some(image) = arg.as_image() => image,
            ("sampler", _, 8) => ArgKind::Sampler,
            ("pipe", _, 8) => ArgKind::Pipe {
                is_for_writing: arg.access.as_deref() == Some("write_only"),
            },
            (kind, _, _) => {
                let need = format!("an argument of type {} ({kind})", arg.type_name);
                return Err(self.unsupported(&need));
            }
        };
        Ok(Arg {
            offset: arg.offset,
            size: arg.size,
            kind,
            name: arg.name.clone(),
            type_name: arg.type_name.clone(),
            is_const: arg.is_const || kind == ArgKind::Constant,
            is_restrict: arg.is_restrict,
            is_volatile: arg.is_volatile,
            may_write: kind.allows_writes(),
            is_read: true,
            is_written: kind.allows_writes() && !arg.is_const,
        })
    }

    fn attributes(&self, sub_group_size: Option<u32>) -> String {
        let sized =
            |name, size: Option<[u32; 3]>| size.map(|[x, y, z]| format!("{name}({x},{y},{z})"));
        let attributes = [
            sized("reqd_work_group_size", self.required_size),
            sized("work_group_size_hint", self.size_hint),
            (self.type_hint.as_ref()).map(|name| format!("vec_type_hint({name})")),
            sub_group_size.map(|size| format!("intel_reqd_sub_group_size({size})")),
        ];
        let attributes: Vec<_> = attributes.into_iter().flatten().collect();
        attributes.join(" ")
    }

    fn unsupported(&self, need: &str) -> CodeObjectError {
        CodeObjectError::Unsupported {
            kernel: self.name.clone(),
            need: need.into(),
        }
    }
}
