//! Sizes as Proxmox and its users write them.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// A number of bytes. Units are binary, and it prints in the largest one that divides it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub u64);

const UNITS: [(char, u64); 4] = [('T', 1 << 40), ('G', 1 << 30), ('M', 1 << 20), ('K', 1 << 10)];

impl Size {
    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 10))
    }

    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// Parses `10G`, `1.5 gib` and the like. A bare number counts in `unit`.
    pub fn parse_in(text: &str, unit: Size) -> Result<Self> {
        let invalid = || Error::invalid(format!("{text:?} is not a size. Write it like 512M, 10G or 1.5T."));
        let upper = text.trim().to_ascii_uppercase();
        let number = upper.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let factor = match &upper[number.len()..] {
            "" => unit.0,
            "B" => 1,
            suffix => {
                let named = |letter| matches!(suffix.strip_prefix(letter), Some("" | "B" | "IB"));
                UNITS.iter().find(|(letter, _)| named(*letter)).ok_or_else(invalid)?.1
            }
        };
        let number = number.trim_end();
        if !number.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return Err(invalid());
        }
        let bytes = match number.parse::<u64>() {
            Ok(whole) => whole.checked_mul(factor),
            Err(_) => {
                let bytes = number.parse::<f64>().map_err(|_| invalid())? * factor as f64;
                (bytes < u64::MAX as f64).then_some(bytes as u64)
            }
        };
        bytes.map(Self).ok_or_else(invalid)
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_in(text, Self(1))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, unit)| self.0 > 0 && self.0.is_multiple_of(*unit)) {
            Some((letter, unit)) => write!(f, "{}{letter}", self.0 / unit),
            None => write!(f, "{}", self.0),
        }
    }
}
