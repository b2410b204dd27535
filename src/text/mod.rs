//! Text that came from an agent: carrying it, showing it and keeping tokens out of it.

mod bytes;
mod mask;
mod secret_name;
mod visible;

pub use bytes::{from_bytes, from_os, to_bytes, to_path};
pub use mask::{holds_token, mask_tokens, mask_values};
pub use secret_name::is_secret_name;
pub use visible::{visible, visible_line};
