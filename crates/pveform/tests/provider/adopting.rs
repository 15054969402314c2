//! Adopting guests that exist.
