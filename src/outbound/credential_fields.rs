//! Tells the headers and query parameters that hold a credential from the ordinary ones.

/// A word of a credential's name ends in one of these, as in `X-Api-Key`, `apikey` and `X-OAuth`.
const NAME_ENDINGS: [&str; 14] = [
    "auth",
    "authentication",
    "authorization",
    "credential",
    "credentials",
    "jwt",
    "key",
    "pass",
    "passwd",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];
/// These mark a credential whatever the field is called.
const SCHEMES: [&str; 2] = ["basic", "bearer"];
/// Generated keys have at least this many characters.
const MIN_KEY_LEN: usize = 16;

pub(super) fn looks_like_key(value: &str) -> bool {
    value.len() >= MIN_KEY_LEN && value.contains(char::is_numeric) && !value.contains([' ', '{'])
}

/// Returns the credentials in a field's value, without the scheme or the cookies' names.
pub(super) fn credentials_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let (name, value) = (name.to_ascii_lowercase(), value.trim());
    if name == "cookie" {
        let cookies = value.split(';').filter_map(|it| it.split_once('='));
        return cookies.map(|(_, value)| value).collect();
    }
    if let Some((scheme, credential)) = value.split_once(' ')
        && (name.ends_with("authorization") || SCHEMES.contains(&&*scheme.to_ascii_lowercase()))
    {
        return vec![credential];
    }
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    // `code` is the key of an Azure function.
    let is_credential =
        name == "code" || words.any(|word| NAME_ENDINGS.iter().any(|end| word.ends_with(end)));
    Vec::from_iter(is_credential.then_some(value))
}
