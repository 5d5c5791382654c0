//! The shader core of the simulated GPU.
