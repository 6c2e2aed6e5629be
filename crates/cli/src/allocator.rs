//! The binary's allocator. The client libraries allocate for each row.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Its place in mimalloc's `mi_option_e`, which the crate gives no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// mimalloc would keep freed memory for a second, which doubles the peak of a compare. It must be called
/// before any other thread starts.
#[expect(unsafe_code, reason = "the crate has no safe way to set an option")]
pub fn tune() {
    // SAFETY: it stores a number, which no other thread can be reading yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 50) }
}
