//! Finds memory for large blobs. Faulting fresh pages in takes longer than filling them.

use std::sync::{Mutex, MutexGuard, PoisonError};

const HUGE_PAGE: usize = 2 << 20;

/// The last large buffer that was freed.
#[derive(Default)]
pub(super) struct Spare(Mutex<Vec<u8>>);

impl Spare {
    /// Gives `buffer` room for `capacity` bytes in all.
    pub fn grow(&self, buffer: &mut Vec<u8>, capacity: usize) {
        if buffer.is_empty() && capacity >= HUGE_PAGE {
            *buffer = std::mem::take(&mut self.lock());
            buffer.shrink_to(capacity);
        }
        buffer.reserve_exact(capacity - buffer.len());
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(buffer);
    }

    pub fn keep(&self, mut buffer: Vec<u8>) {
        if buffer.capacity() >= HUGE_PAGE {
            buffer.clear();
            // The one before it is freed outside the lock.
            std::mem::swap(&mut buffer, &mut self.lock());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Covers the whole huge pages that fit in the buffer's unused room. The kernel may decline.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "madvise takes a raw range")]
fn ask_for_huge_pages(buffer: &mut Vec<u8>) {
    use rustix::mm::{Advice, madvise};

    let room = buffer.spare_capacity_mut();
    let start = room.as_ptr().align_offset(HUGE_PAGE);
    if let Some(room) = room.get_mut(start..).filter(|room| room.len() >= HUGE_PAGE) {
        let length = room.len() - room.len() % HUGE_PAGE;
        // SAFETY: the range lies in the buffer, and this advice changes neither its contents nor who may use it.
        let _only_slower = unsafe { madvise(room.as_mut_ptr().cast(), length, Advice::LinuxHugepage) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_buffer_is_empty_and_no_larger_than_what_was_paid_for() {
        let spare = Spare::default();
        for capacity in [3 << 20, 9 << 20, 5 << 20] {
            let mut buffer = Vec::new();
            spare.grow(&mut buffer, capacity);
            assert_eq!((buffer.len(), buffer.capacity(), spare.lock().capacity()), (0, capacity, 0));
            buffer.resize(capacity, 7);
            spare.keep(buffer);
        }
    }
}
