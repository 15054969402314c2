//! What neither peer has for guests.
