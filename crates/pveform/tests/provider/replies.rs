//! Checks that cut across all types.
