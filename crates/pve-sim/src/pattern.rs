//! Perl's regular expressions, each compiled on first use and once per process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fancy_regex::Regex;

/// Whether `pattern`, which is not anchored unless it says so, occurs in `text`.
pub fn is_match(pattern: &str, text: &str) -> bool {
    compiled(pattern).is_some_and(|regex| regex.is_match(text).unwrap_or(false))
}

/// The first `N` groups of a match; one that took no part is empty.
pub fn captures<'a, const N: usize>(pattern: &str, text: &'a str) -> Option<[&'a str; N]> {
    let found = compiled(pattern)?.captures(text).ok()??;
    Some(std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str())))
}

pub fn compiled(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Option<Arc<Regex>>>>> = LazyLock::new(Mutex::default);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache.get(pattern) {
        return known.clone();
    }
    // ASCII classes compile many times faster than Unicode's.
    let translated = pattern
        .replace("(?^:", "(?-i:")
        .replace("(?^i:", "(?i:")
        .replace("{,", "{0,")
        .replace(r"\0", r"\x00")
        .replace(r"\d", "[0-9]")
        .replace(r"\w", "[0-9A-Za-z_]");
    let regex = Regex::new(&translated).ok().map(Arc::new);
    cache.insert(pattern.to_owned(), regex.clone());
    regex
}

#[cfg(test)]
mod tests {
    use super::is_match;

    #[test]
    fn the_constructs_of_perl_that_the_schema_uses_are_understood() {
        for (pattern, accepted, refused) in [
            (r"^(?^i:a(?^:b))$", "Ab", "AB"),
            (r"^[A-Za-z0-9\-_\s]{,8}$", "a b", "123456789"),
            (r"^(?^:\w+=[^\x00-\x08]*(?:\0\w+=[^\x00-\x08]*)*)$", "A=1\0B=2", "A=1\0"),
            (r"^(?^i:[\(\)-_.\w\d\s]{0,256})$", "a (b)", "a!"),
            (r"^[^\s:/]+\@[A-Za-z0-9\.\-\_]+\/\d$", "a@b_c/1", "a:@b/1"),
        ] {
            assert!(is_match(pattern, accepted) && !is_match(pattern, refused), "{pattern}");
        }
    }
}
