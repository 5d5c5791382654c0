//! A simulated amdgpu kernel driver and GPU.
