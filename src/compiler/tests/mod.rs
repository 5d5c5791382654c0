//! Tests of the compiler layer, with the machine's real clang unless they say otherwise.
