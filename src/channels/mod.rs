//! Approvals in chat.
