//! OpenCL C to code objects, by way of clang and lld as child processes.
