//! What contexts, queues and events share: one counted reference to the driver's object.

macro_rules! counted_object {
    ($(#[$docs:meta])* $name:ident, $raw:ident, $retain:ident, $release:ident) => {
        $(#[$docs])*
        #[derive(Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(::std::ptr::NonNull<::std::ffi::c_void>);

        // SAFETY: every OpenCL call that this crate makes is thread-safe.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}

        impl $name {
            #[doc = concat!("Takes over one reference to a `", stringify!($raw), "`.")]
            ///
            /// # Errors
            ///
            /// Fails if `raw` is null.
            ///
            /// # Safety
            ///
            /// `raw` must be null or a valid object of the system's OpenCL loader, and the caller
            /// must own the reference.
            pub unsafe fn from_raw(raw: *mut ::std::ffi::c_void) -> Result<Self, $crate::Error> {
                let call = concat!(stringify!($name), "::from_raw");
                $crate::opencl::api::entry(call, |api| api.$release)?;
                ::std::ptr::NonNull::new(raw).map(Self).ok_or_else(|| {
                    $crate::Error::new($crate::ErrorKind::InvalidArgument, call, "the handle is null")
                })
            }

            #[doc = concat!("Shares a `", stringify!($raw), "` that the caller goes on owning.")]
            ///
            /// # Errors
            ///
            /// Fails if `raw` is null.
            ///
            /// # Safety
            ///
            /// `raw` must be null or a valid object of the system's OpenCL loader.
            pub unsafe fn retain_raw(raw: *mut ::std::ffi::c_void) -> Result<Self, $crate::Error> {
                // SAFETY: the caller vouches for the object, and the reference is taken over
                // only once it exists.
                unsafe {
                    let shared = ::std::mem::ManuallyDrop::new(Self::from_raw(raw)?);
                    cl!($retain(raw))?;
                    Ok(::std::mem::ManuallyDrop::into_inner(shared))
                }
            }

            /// Returns the handle, which is valid while `self` is.
            #[inline]
            pub fn as_raw(&self) -> *mut ::std::ffi::c_void {
                self.0.as_ptr()
            }

            /// Gives the reference away. The caller must release it.
            #[must_use = "the object leaks unless it is released"]
            pub fn into_raw(self) -> *mut ::std::ffi::c_void {
                ::std::mem::ManuallyDrop::new(self).as_raw()
            }
        }

        /// Shares the object, and panics if the driver cannot count one more reference.
        impl Clone for $name {
            #[inline]
            fn clone(&self) -> Self {
                // SAFETY: `self` keeps the object alive.
                if let Err(error) = unsafe { cl!($retain(self.as_raw())) } {
                    // The child of a fork releases nothing either.
                    assert!(error.kind() == $crate::ErrorKind::Forked, "{error}");
                }
                Self(self.0)
            }
        }

        impl Drop for $name {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: `self` owns one reference.
                let _ = unsafe { cl!($release(self.as_raw())) };
            }
        }
    };
}
