//! Arguments and exec-info, in a form that can be given to a kernel or to a recorded launch.

use crate::support::command_buffer::{Change, CommandBuffer, MutableCommand, bytes_of};
use crate::support::*;

const SALT: cl_uint = 5;

#[derive(Default)]
pub struct Settings {
    pub values: Vec<(cl_uint, Vec<u8>)>,
    /// Each says whether it is USM.
    pub pointers: Vec<(cl_uint, *mut c_void, bool)>,
    pub exec_info: Vec<(cl_kernel_exec_info, Vec<u8>)>,
}

pub fn set_salt(kernel: &Kernel, salt: u8) {
    assert_eq!(Value(u32::from(salt)).pass(kernel, SALT), CL_SUCCESS);
}

impl Settings {
    pub fn add_value<T>(&mut self, index: cl_uint, value: T) {
        self.values.push((index, bytes_of(&value).to_vec()));
    }

    pub fn add_exec_info<T: ?Sized>(&mut self, name: cl_kernel_exec_info, value: &T) {
        self.exec_info.push((name, bytes_of(value).to_vec()));
    }

    pub fn give_to(&self, kernel: &Kernel) {
        for (index, bytes) in &self.values {
            let status = cl!(clSetKernelArg(kernel.0, *index, bytes.len(), address_of(&bytes[..])));
            assert_eq!(status, CL_SUCCESS);
        }
        for &(index, pointer, is_usm) in &self.pointers {
            let argument: &dyn Argument = if is_usm { &UsmPointer(pointer) } else { &pointer };
            assert_eq!(argument.pass(kernel, index), CL_SUCCESS);
        }
        for (name, bytes) in &self.exec_info {
            let value = array_or_null(bytes).cast();
            assert_eq!(cl!(clSetKernelExecInfo(kernel.0, *name, bytes.len(), value)), CL_SUCCESS);
        }
    }

    pub fn update(
        mut self,
        buffer: &CommandBuffer,
        command: MutableCommand,
        salt: u8,
        global: &[usize],
    ) -> Result<(), cl_int> {
        self.add_value(SALT, u32::from(salt));
        let [arguments, exec_info] = [&self.values, &self.exec_info]
            .map(|list| Vec::from_iter(list.iter().map(|(key, bytes)| (*key, &bytes[..]))));
        let pointers = Vec::from_iter(self.pointers.iter().map(|&(index, at, _)| (index, at)));
        let (arguments, pointers, exec_info) = (&arguments[..], &pointers[..], &exec_info[..]);
        buffer.update(&[(
            command,
            Change { arguments, pointers, exec_info, global, ..Change::default() },
        )])
    }
}
