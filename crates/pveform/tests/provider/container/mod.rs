//! bpg's container.
