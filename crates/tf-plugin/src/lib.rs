//! The provider side of Terraform's plugin protocol 6.
