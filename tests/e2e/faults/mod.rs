//! What surrounds the host fails, and it recovers by itself.

mod services;
mod storage;
