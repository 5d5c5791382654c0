//! The host CPU: its vector extensions and its floating-point environment.

/// The widest vector extension that the host has. Holding one proves that it may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    pub fn best() -> Self {
        Self::supported().pop().unwrap_or(Self(Level::Baseline))
    }

    /// Every level that this host runs, slowest first.
    pub fn supported() -> Vec<Self> {
        #[allow(unused_mut)]
        let mut levels = vec![Self(Level::Baseline)];
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt") {
                levels.push(Self(Level::Avx2));
                if has!("avx512f" "avx512vl" "avx512bw" "avx512dq" "avx512cd") {
                    levels.push(Self(Level::Avx512));
                }
            }
        }
        levels
    }

    #[inline(always)]
    pub fn level(self) -> Level {
        self.0
    }
}

/// Compiles a function for one [`Level`]. The features are those that `Simd::supported` checks.
macro_rules! compile_for {
    (Avx2, $function:item) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        $function
    };
    (Avx512, $function:item) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512cd")]
        $function
    };
}
pub(crate) use compile_for;

/// Defines a function whose first parameter is a [`Simd`], and compiles it for each level.
macro_rules! multiversion {
    ($(#[$doc:meta])* $vis:vis fn $name:ident($simd:ident $(, $parameter:ident: $type:ty)*) -> $result:ty $body:block) => {
        $(#[$doc])*
        #[inline(always)]
        $vis fn $name($simd: $crate::host::Simd $(, $parameter: $type)*) -> $result {
            use $crate::host::{Level, Simd, compile_for};
            #[inline(never)]
            fn baseline($simd: Simd $(, $parameter: $type)*) -> $result { let _ = $simd; $body }
            compile_for! { Avx2, fn avx2($simd: Simd $(, $parameter: $type)*) -> $result { let _ = $simd; $body } }
            compile_for! { Avx512, fn avx512($simd: Simd $(, $parameter: $type)*) -> $result { let _ = $simd; $body } }
            match $simd.level() {
                Level::Baseline => baseline($simd $(, $parameter)*),
                // SAFETY: a `Simd` proves that the host has its level.
                #[cfg(target_arch = "x86_64")]
                Level::Avx2 => unsafe { avx2($simd $(, $parameter)*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512 => unsafe { avx512($simd $(, $parameter)*) },
            }
        }
    };
}
pub(crate) use multiversion;

/// While it lives, this thread rounds to nearest, keeps denormals and traps on nothing.
///
/// The simulator's threads inherit whatever the application set: `-ffast-math` programs flush
/// denormals, and the Khronos tests change the rounding mode.
pub struct DefaultFloatEnvironment {
    saved: u64,
}

impl DefaultFloatEnvironment {
    pub fn enter() -> Self {
        Self {
            saved: swap_control(DEFAULT_CONTROL),
        }
    }
}

impl Drop for DefaultFloatEnvironment {
    fn drop(&mut self) {
        swap_control(self.saved);
    }
}

#[cfg(target_arch = "x86_64")]
const DEFAULT_CONTROL: u64 = 0x1f80;
#[cfg(target_arch = "aarch64")]
const DEFAULT_CONTROL: u64 = 0;

fn swap_control(new: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: the operands are live locals, and `new` is the default or a value read from here.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) old, in(reg) new);
    }
    old
}
