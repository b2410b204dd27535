//! Nodes and their gateway, over NATS.
