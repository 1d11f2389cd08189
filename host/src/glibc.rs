//! The two defaults of GNU's C library that do not suit this program.
#![expect(unsafe_code, reason = "glibc's settings are C functions")]

use std::ffi::{c_char, c_int};

/// An allocation from this size on goes back to the system when it is freed.
const LARGE_BYTES: c_int = 4 << 20;

/// Call it before any thread starts.
pub fn set_up() {
    give_large_buffers_back();
    if cfg!(target_feature = "crt-static") {
        use_built_in_lookups();
    }
}

/// By default each thread keeps freed buffers of up to 32 MiB, so a burst of uploads would triple the memory for good.
fn give_large_buffers_back() {
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, LARGE_BYTES), (libc::M_TRIM_THRESHOLD, 4 * LARGE_BYTES)] {
        // SAFETY: it takes no pointer, and no other thread is allocating yet.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Else a static binary loads the modules that `/etc/nsswitch.conf` lists, which may be of another glibc.
fn use_built_in_lookups() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }

    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: the declaration is that of `nss.h`, and both strings last for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
