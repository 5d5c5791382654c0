//! Contexts.

use super::args::Properties;
use super::handle::lookup_all;
use super::platform::PLATFORM;
use super::prelude::*;

type Notify = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;
pub(super) type ObjectCallback = Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>;

pub(super) struct Context {
    pub runtime: Arc<runtime::Context>,
    pub devices: Vec<Ref<Device>>,
    pub uploader: runtime::Uploader,
    properties: Properties<cl_context_properties>,
}

impl Context {
    /// The position of a device, by which the runtime knows it.
    pub fn position(&self, device: &Ref<Device>) -> Result<usize> {
        (self.devices.iter().position(|own| own == device))
            .ok_or_else(|| error!(CL_INVALID_DEVICE, "the device is not in the context"))
    }
}

impl Ref<Context> {
    /// Checks that an object, which belongs to `owner`, may be used in this context.
    pub fn check_owns(&self, owner: &Self, what: &str) -> Result<()> {
        ensure!(
            self == owner,
            CL_INVALID_CONTEXT,
            "{what} belongs to another context"
        );
        Ok(())
    }
}

pub(super) fn check_user_data<F>(callback: Option<F>, user_data: Address) -> Result<()> {
    ensure!(
        callback.is_some() || user_data.is_null(),
        CL_INVALID_VALUE,
        "user_data is given without a callback"
    );
    Ok(())
}

/// A destructor callback, which gets the handle that its object had.
pub(super) fn destructor(
    callback: ObjectCallback,
    handle: *mut c_void,
    user_data: Address,
) -> Result<impl FnOnce() + Send> {
    let callback = callback.ok_or_else(|| error!(CL_INVALID_VALUE, "pfn_notify is NULL"))?;
    let handle = Address(handle.expose_provenance());
    // SAFETY: the application's own function, with the parameters that it expects.
    Ok(move || unsafe { callback(handle.pointer(), user_data.pointer()) })
}

fn read_properties(list: In<cl_context_properties>) -> Result<Properties<cl_context_properties>> {
    let properties = list.properties();
    if let Some(name) = properties.repeated_name() {
        return Err(error!(
            CL_INVALID_PROPERTY,
            "property {name:#x} is given twice"
        ));
    }
    for (name, value) in properties.pairs() {
        match name {
            CL_CONTEXT_PLATFORM => {
                // Compared, not followed: anything at all may be here.
                let is_ours = value as usize == PLATFORM.raw().addr();
                ensure!(
                    is_ours,
                    CL_INVALID_PLATFORM,
                    "CL_CONTEXT_PLATFORM is not this platform"
                );
            }
            CL_CONTEXT_INTEROP_USER_SYNC => {
                ensure!(
                    matches!(value, 0 | 1),
                    CL_INVALID_PROPERTY,
                    "CL_CONTEXT_INTEROP_USER_SYNC is not a cl_bool"
                );
            }
            _ => {
                return Err(error!(
                    CL_INVALID_PROPERTY,
                    "{name:#x} is not a context property"
                ));
            }
        }
    }
    Ok(properties)
}

fn create(
    properties: Properties<cl_context_properties>,
    listed: &[Ref<Device>],
    notify: Notify,
    user_data: Address,
) -> Result<Ref<Context>> {
    let mut devices = Vec::new();
    for device in listed {
        if !devices.contains(device) {
            devices.push(device.clone());
        }
    }
    let on_error = notify.map(|notify| -> runtime::ErrorCallback {
        Box::new(move |message| {
            let text = [message.as_bytes(), &[0]].concat();
            // SAFETY: the application's own function, with a terminated string.
            unsafe {
                notify(
                    text.as_ptr().cast(),
                    std::ptr::null(),
                    0,
                    user_data.pointer(),
                )
            }
        })
    });
    let runtime = runtime::Context::new(
        devices.iter().map(|device| device.runtime).collect(),
        on_error,
    )?;
    Ok(Ref::new(Context {
        runtime: Arc::new(runtime),
        devices,
        uploader: runtime::Uploader::default(),
        properties,
    }))
}

pub(super) fn clCreateContext(
    properties: In<cl_context_properties>,
    count: cl_uint,
    devices: In<cl_device_id>,
    notify: Notify,
    user_data: Address,
) -> Result<Ref<Context>> {
    let properties = read_properties(properties)?;
    check_user_data(notify, user_data)?;
    let devices = lookup_all(devices.full_list(count as usize, "devices")?)?;
    create(properties, &devices, notify, user_data)
}

pub(super) fn clCreateContextFromType(
    properties: In<cl_context_properties>,
    kind: cl_device_type,
    notify: Notify,
    user_data: Address,
) -> Result<Ref<Context>> {
    let properties = read_properties(properties)?;
    check_user_data(notify, user_data)?;
    create(
        properties,
        PLATFORM.devices_of_type(kind)?,
        notify,
        user_data,
    )
}

pub(super) fn clRetainContext(context: Handle<Context>) -> Result<()> {
    context.retain()
}

pub(super) fn clReleaseContext(context: Handle<Context>) -> Result<()> {
    context.release()
}

pub(super) fn clGetContextInfo(context: Handle<Context>, name: cl_context_info) -> Result<Info> {
    let context = context.get()?;
    Ok(match name {
        CL_CONTEXT_REFERENCE_COUNT => Info::of(context.reference_count()),
        CL_CONTEXT_NUM_DEVICES => Info::of(context.devices.len() as cl_uint),
        CL_CONTEXT_DEVICES => Info::list(context.devices.iter().map(Ref::raw)),
        CL_CONTEXT_PROPERTIES => Info::list(context.properties.0.iter().copied()),
        _ => return Err(unknown_query(name)),
    })
}

pub(super) fn clSetContextDestructorCallback(
    context: Handle<Context>,
    callback: ObjectCallback,
    user_data: Address,
) -> Result<()> {
    let context = context.get()?;
    context
        .runtime
        .destructors
        .push(destructor(callback, context.raw(), user_data)?);
    Ok(())
}
