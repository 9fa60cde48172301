//! The memory allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// With the usual second, what one large input freed is still held when the next takes more.
/// With much less, a stream of conversations pays to get the same pages back.
const KEEP_FREED_MILLISECONDS: std::ffi::c_long = 100;

/// Call it before any thread starts.
pub fn tune() {
    #[expect(unsafe_code, reason = "it sets one number, which no other thread is reading yet")]
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY, KEEP_FREED_MILLISECONDS);
    }
}
