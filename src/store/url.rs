//! Parses the URL that names a store.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use sqlx::postgres::PgConnectOptions;

/// The parameters of a PostgreSQL URL that the driver reads, as a warning lists them.
const PARAMETERS: &str = "application_name, dbname, host, hostaddr, options, password, port, \
    sslcert, sslkey, sslmode, sslrootcert, user";
/// Other spellings that the driver accepts.
const ALIASES: [&str; 5] = ["ssl-ca", "ssl-cert", "ssl-key", "ssl-mode", "ssl-root-cert"];

/// The setting `store.url`. It is displayed without its password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum StoreUrl {
    Memory,
    Sqlite(PathBuf),
    Postgres {
        options: Box<PgConnectOptions>,
        /// The names of the URL's parameters that have no effect.
        ignored: Vec<String>,
    },
}

impl Default for StoreUrl {
    fn default() -> Self {
        Self::Sqlite("decision-router.db".into())
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        match url.split_once(':').unwrap_or((&url, "")) {
            ("memory", "") | ("sqlite", ":memory:" | "//:memory:") => Ok(Self::Memory),
            ("sqlite", path) => match path.strip_prefix("//").unwrap_or(path) {
                "" => Err("must name a file after sqlite://"),
                path if path.contains('?') => Err("must name a SQLite file without ?options"),
                path => Ok(Self::Sqlite(path.into())),
            },
            ("postgres" | "postgresql", _) => match url.parse() {
                Ok(options) => Ok(Self::Postgres {
                    options: Box::new(options),
                    ignored: ignored_parameters(&url),
                }),
                Err(_) => Err("must look like postgres://user:password@host:5432/database"),
            },
            _ => Err("must be sqlite://FILE, postgres://... or memory"),
        }
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres { options: db, .. } => {
                write!(f, "postgres://{}:{}", db.get_host(), db.get_port())
            }
        }
    }
}

impl StoreUrl {
    /// Returns a warning for each parameter that has no effect. A value may be a secret, so only
    /// the name is shown.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let Self::Postgres { ignored, .. } = self else {
            return Vec::new();
        };
        let warning = |name| {
            format!(
                "store.url has the parameter {name:?}, which is ignored; the known ones are {PARAMETERS}"
            )
        };
        ignored.iter().map(warning).collect()
    }
}

fn ignored_parameters(url: &str) -> Vec<String> {
    let url = url::Url::parse(url);
    let is_known = |name: &str| {
        let mut known = PARAMETERS.split(", ").chain(ALIASES);
        known.any(|it| it == name) || name.starts_with("options[")
    };
    let pairs = url.iter().flat_map(|url| url.query_pairs());
    let names = pairs.map(|(name, _)| name.into_owned());
    names.filter(|name| !is_known(name)).collect()
}
