//! Wider vector instructions where the processor has them, from one build for all processors.

/// Calls `work`, compiled for AVX2 if that is available. Baseline x86-64 cannot compare 64-bit
/// integers in vectors. Only what is inlined into `work` gains, so mark it `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has both features.
        return unsafe { with_avx2(work) };
    }
    work()
}
