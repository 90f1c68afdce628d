//! Hashes and checks passwords, by Argon2id with OWASP's costs. Each call holds a core and 19 MiB for some time.

use std::sync::LazyLock;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use wasmill_model::{Password, Reason};

use crate::Result;

const MIN_CHARACTERS: usize = 10;
const MAX_BYTES: usize = 1024;

/// What is stored in a new password's place.
pub fn hash(Password(password): &Password) -> Result<String> {
    if password.chars().count() < MIN_CHARACTERS || password.len() > MAX_BYTES {
        return Err(Reason::Invalid.because(format_args!(
            "a password has at least {MIN_CHARACTERS} characters, and at most {MAX_BYTES} bytes"
        )));
    }
    let hash = Argon2::default().hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|error| Reason::Internal.because(error))
}

/// It takes as long when there is no hash, so that the time does not tell which users there are.
pub fn verify(Password(password): &Password, stored: Option<&str>) -> bool {
    static DECOY: LazyLock<String> = LazyLock::new(|| hash(&Password("-".repeat(MIN_CHARACTERS))).unwrap_or_default());
    Argon2::default().verify_password(password.as_bytes(), stored.unwrap_or(&DECOY)).is_ok() && stored.is_some()
}
