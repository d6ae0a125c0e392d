//! Tells the headers and query parameters that hold a credential from the ordinary ones.

/// A credential's name ends in one of these, as in `X-Api-Key`, `apikey` and `X-OAuth`.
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
        let secret = |&(name, value): &(&str, &str)| {
            let name = name.to_ascii_lowercase();
            let is_session = name.contains("sess") || name.ends_with("sid");
            is_session || looks_like_key(value) || is_credential(&name, value)
        };
        return cookies.filter(secret).map(|(_, value)| value).collect();
    }
    if let Some((scheme, credential)) = value.split_once(' ')
        && (name.ends_with("authorization") || SCHEMES.contains(&&*scheme.to_ascii_lowercase()))
    {
        return vec![credential];
    }
    Vec::from_iter(is_credential(&name, value).then_some(value))
}

/// A name such as `X-Auth-Email` or `X-Api-Key-V2` only hints at a credential, so its value decides.
fn is_credential(name: &str, value: &str) -> bool {
    let is_marked = |text: &str| NAME_ENDINGS.iter().any(|end| text.ends_with(end));
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    // `code` is the key of an Azure function.
    name == "code" || is_marked(name) || (words.any(is_marked) && looks_like_key(value))
}
