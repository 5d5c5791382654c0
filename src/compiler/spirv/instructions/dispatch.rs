//! Which method takes which instruction.

use spirv::Op;

use crate::compiler::spirv::body::{Body, Local, Operation};
use crate::compiler::spirv::pointers;
use crate::compiler::spirv::types::{Type, Value};
use crate::compiler::spirv::words::{Instruction, Result, unsupported};

type Method<'a, 'm, T> = fn(&mut Body<'a, 'm>, &Operation) -> Result<T>;

impl<'a, 'm> Body<'a, 'm> {
    /// Takes any instruction but those that join blocks.
    pub fn add(&mut self, it: Instruction) -> Result<()> {
        let op = it.op;
        if let Some(method) = Self::without_result(op) {
            return method(
                self,
                &Operation {
                    it,
                    op,
                    ty: Type::void(),
                    id: 0,
                },
            );
        }
        let Some(method) = Self::with_result(op) else {
            return unsupported("this instruction");
        };
        let (ty, id) = (self.globals.ty(it.word(0)?)?, it.word(1)?);
        if !ty.is_void() {
            ty.require_values()?;
        }
        let operation = Operation {
            it: it.skip(2),
            op,
            ty,
            id,
        };
        if let Some(built_in) = self.loaded_built_in(&operation) {
            return self.define(id, Local::BuiltIn(built_in, operation.ty));
        }
        let (value, ty) = (method(self, &operation)?, &operation.ty);
        // A pointer into a built-in variable is private, whatever the module calls it.
        let value = value.retyped(&value.ty.space().map_or(ty.clone(), |it| ty.in_space(it)))?;
        if ty.is_void() {
            Ok(())
        } else {
            self.define(id, Local::Value(value))
        }
    }

    fn without_result(op: Op) -> Option<Method<'a, 'm, ()>> {
        use Op::*;
        Some(match op {
            Store => Self::store,
            CopyMemory | CopyMemorySized => Self::copy_memory,
            AtomicStore | AtomicFlagClear => Self::atomic_store,
            ControlBarrier => Self::control_barrier,
            MemoryBarrier => Self::memory_barrier,
            GroupWaitEvents => Self::wait_for_events,
            ImageWrite => Self::write_image,
            CommitReadPipe | CommitWritePipe | GroupCommitReadPipe | GroupCommitWritePipe => {
                |body, it| body.pipe(it).map(drop)
            }
            SubgroupBlockWriteINTEL | SubgroupImageBlockWriteINTEL => Self::write_block_of_data,
            AssumeTrueKHR => Self::assume,
            UntypedPrefetchKHR => |_, _| Ok(()),
            _ => return None,
        })
    }

    fn with_result(op: Op) -> Option<Method<'a, 'm, Value>> {
        use Op::*;
        Some(match op {
            Undef => |_, it| Ok(Value::new(&it.ty, "undef")),
            CopyObject => |body, it| body.value(it.it.word(0)?),
            ExpectKHR => Self::expect,
            FunctionCall => Self::call_function,
            FunctionPointerCallINTEL => Self::call_pointer,
            ExtInst => Self::extended,

            Variable | UntypedVariableKHR => Self::private_variable,
            Load => Self::load,
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => {
                Self::access_chain
            }
            _ if pointers::typed_chain(op).is_some() => Self::access_chain,
            PtrEqual | PtrNotEqual | PtrDiff => Self::compare_pointers,
            GenericPtrMemSemantics => Self::pointer_semantics,
            SizeOf => Self::size_of,

            ConvertFToU | ConvertFToS | ConvertSToF | ConvertUToF | UConvert | SConvert
            | FConvert | SatConvertSToU | SatConvertUToS => Self::convert,
            ConvertPtrToU | ConvertUToPtr | PtrCastToGeneric | GenericCastToPtr => {
                Self::cast_pointer
            }
            GenericCastToPtrExplicit => Self::cast_if_in_space,
            Bitcast => Self::reinterpret,

            VectorExtractDynamic => Self::extract_lane,
            VectorInsertDynamic => Self::insert_lane,
            VectorShuffle => Self::shuffle_vectors,
            CompositeConstruct => Self::construct,
            CompositeExtract => Self::extract,
            CompositeInsert => Self::insert,
            CopyLogical => Self::copy_logically,

            SNegate | Not | LogicalNot | FNegate => Self::negate,
            IAdd | ISub | IMul | UDiv | SDiv | UMod | SRem | SMod | BitwiseOr | BitwiseXor
            | BitwiseAnd | LogicalOr | LogicalAnd | ShiftLeftLogical | ShiftRightLogical
            | ShiftRightArithmetic => Self::integer_arithmetic,
            FAdd | FSub | FMul | FDiv | FRem | FMod | VectorTimesScalar | Dot => {
                Self::float_arithmetic
            }
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => Self::extended_arithmetic,
            IEqual
            | INotEqual
            | UGreaterThan
            | SGreaterThan
            | UGreaterThanEqual
            | SGreaterThanEqual
            | ULessThan
            | SLessThan
            | ULessThanEqual
            | SLessThanEqual
            | LogicalEqual
            | LogicalNotEqual
            | FOrdEqual
            | FUnordEqual
            | FOrdNotEqual
            | FUnordNotEqual
            | FOrdLessThan
            | FUnordLessThan
            | FOrdGreaterThan
            | FUnordGreaterThan
            | FOrdLessThanEqual
            | FUnordLessThanEqual
            | FOrdGreaterThanEqual
            | FUnordGreaterThanEqual
            | LessOrGreater
            | Ordered
            | Unordered => Self::comparison,
            IsNan | IsInf | IsFinite | IsNormal | SignBitSet => Self::classify,
            Any | All => Self::any_or_all,
            Select => Self::choose,

            BitCount | BitReverse => Self::count_or_reverse_bits,
            BitFieldInsert | BitFieldSExtract | BitFieldUExtract => Self::bit_field,
            SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => Self::integer_dot,

            AtomicLoad => Self::atomic_load,
            AtomicCompareExchange | AtomicCompareExchangeWeak => Self::compare_and_swap,
            AtomicExchange | AtomicIIncrement | AtomicIDecrement | AtomicIAdd | AtomicISub
            | AtomicSMin | AtomicUMin | AtomicSMax | AtomicUMax | AtomicAnd | AtomicOr
            | AtomicXor | AtomicFlagTestAndSet => Self::atomic_update,
            AtomicFAddEXT | AtomicFMinEXT | AtomicFMaxEXT => Self::atomic_float_update,

            SampledImage => Self::sampled_image,
            Image => Self::image_of,
            ImageRead | ImageSampleExplicitLod => Self::read_image,
            ImageQuerySize | ImageQuerySizeLod => Self::image_size,
            ImageQueryFormat | ImageQueryOrder => Self::image_format,

            ReadPipe
            | WritePipe
            | ReservedReadPipe
            | ReservedWritePipe
            | ReserveReadPipePackets
            | ReserveWritePipePackets
            | GroupReserveReadPipePackets
            | GroupReserveWritePipePackets
            | GetNumPipePackets
            | GetMaxPipePackets => Self::pipe,
            IsValidReserveId => Self::is_valid_reservation,

            GroupAsyncCopy | UntypedGroupAsyncCopyKHR => Self::copy_as_group,
            GroupAll | GroupAny | GroupNonUniformAll | GroupNonUniformAny => Self::vote,
            GroupBroadcast => Self::broadcast,
            GroupIAdd
            | GroupFAdd
            | GroupFMin
            | GroupUMin
            | GroupSMin
            | GroupFMax
            | GroupUMax
            | GroupSMax
            | GroupIMulKHR
            | GroupFMulKHR
            | GroupBitwiseAndKHR
            | GroupBitwiseOrKHR
            | GroupBitwiseXorKHR
            | GroupLogicalAndKHR
            | GroupLogicalOrKHR
            | GroupLogicalXorKHR
            | GroupNonUniformIAdd
            | GroupNonUniformFAdd
            | GroupNonUniformIMul
            | GroupNonUniformFMul
            | GroupNonUniformSMin
            | GroupNonUniformUMin
            | GroupNonUniformFMin
            | GroupNonUniformSMax
            | GroupNonUniformUMax
            | GroupNonUniformFMax
            | GroupNonUniformBitwiseAnd
            | GroupNonUniformBitwiseOr
            | GroupNonUniformBitwiseXor
            | GroupNonUniformLogicalAnd
            | GroupNonUniformLogicalOr
            | GroupNonUniformLogicalXor => Self::reduce_or_scan,
            GroupNonUniformElect
            | GroupNonUniformBallot
            | GroupNonUniformInverseBallot
            | GroupNonUniformBallotBitExtract
            | GroupNonUniformBallotBitCount
            | GroupNonUniformBallotFindLSB
            | GroupNonUniformBallotFindMSB => Self::ballot,
            GroupNonUniformAllEqual => Self::all_equal,
            GroupNonUniformBroadcast
            | GroupNonUniformBroadcastFirst
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleXor
            | GroupNonUniformShuffleUp
            | GroupNonUniformShuffleDown
            | GroupNonUniformRotateKHR
            | SubgroupShuffleINTEL
            | SubgroupShuffleXorINTEL
            | SubgroupShuffleUpINTEL
            | SubgroupShuffleDownINTEL => Self::shuffle,
            SubgroupBlockReadINTEL | SubgroupImageBlockReadINTEL => Self::read_block,
            ReadClockKHR => Self::read_clock,
            _ => return None,
        })
    }
}
