//! Configuration that the CLI generates for an imported guest.
