//! `pveform doctor`.
