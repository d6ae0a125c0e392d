//! Locates an encoder's ONNX model and tokenizer in a folder, in the user's cache, or on the hub.

use std::path::{Path, PathBuf};

use super::hashed_file::HashedFile;
use super::hub::{Checksum, Hub, Repository};

pub(super) const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
const DEFAULT_REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_MODEL_CHECKSUM: Checksum = Checksum {
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};
const DEFAULT_TOKENIZER_CHECKSUM: Checksum = Checksum {
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};

const TOKENIZER: &str = "tokenizer.json";
/// The paths at which export tools put the model, in order of preference. A quantised model is
/// twice as fast.
const HUB_MODELS: [&str; 2] = ["onnx/model_quantized.onnx", "onnx/model.onnx"];
const TOP_LEVEL_MODELS: [&str; 2] = ["model_quantized.onnx", "model.onnx"];

#[derive(Debug)]
pub(super) struct ModelFiles {
    pub model: HashedFile,
    pub tokenizer: HashedFile,
    /// The folder that contains the two files.
    pub folder: PathBuf,
}

/// The location that the `model` setting refers to.
#[derive(Debug, PartialEq)]
pub(super) enum ModelSource {
    Folder(PathBuf),
    Hub(Repository),
}

impl ModelSource {
    /// Parses `model` as a folder if that folder exists, and otherwise as `owner/name` with an
    /// optional `@revision`.
    pub(super) fn parse(model: &str) -> Result<Self, String> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        let (name, revision) = match model.split_once('@') {
            Some(parts) => parts,
            None if model == DEFAULT_MODEL => (model, DEFAULT_REVISION),
            None => (model, "main"),
        };
        // The characters are restricted because these parts end up in a file path and in a URL.
        let is_safe = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.chars().all(allowed)
        };
        match name.split_once('/') {
            Some((owner, rest)) if [owner, rest, revision].into_iter().all(is_safe) => {
                Ok(Self::Hub(Repository {
                    name: name.into(),
                    revision: revision.into(),
                }))
            }
            _ => Err(format!(
                "'{model}' is neither a folder that exists nor a hub model such as {DEFAULT_MODEL}"
            )),
        }
    }

    pub(super) async fn files(&self) -> Result<ModelFiles, String> {
        match self {
            Self::Folder(folder) => from_folder(folder).await,
            Self::Hub(repository) => from_hub(&Hub::from_env()?, repository).await,
        }
    }
}

async fn from_folder(folder: &Path) -> Result<ModelFiles, String> {
    let read = async |names: &[&str]| {
        let mut paths = names.iter().map(|name| folder.join(name));
        let Some(path) = paths.find(|path| path.is_file()) else {
            let names = names.join(" or ");
            return Err(format!("the folder {} has no {names}", folder.display()));
        };
        let file = HashedFile::read(&path).await;
        file.map_err(|error| format!("{} cannot be read: {error}", path.display()))
    };
    Ok(ModelFiles {
        tokenizer: read(&[TOKENIZER]).await?,
        model: read(&[HUB_MODELS, TOP_LEVEL_MODELS].concat()).await?,
        folder: folder.into(),
    })
}

async fn from_hub(hub: &Hub, repository: &Repository) -> Result<ModelFiles, String> {
    let pinned = repository.name == DEFAULT_MODEL && repository.revision == DEFAULT_REVISION;
    let (tokenizer_checksum, model_checksum) = pinned
        .then_some((DEFAULT_TOKENIZER_CHECKSUM, DEFAULT_MODEL_CHECKSUM))
        .unzip();
    let models = if pinned {
        &HUB_MODELS[..1]
    } else {
        &HUB_MODELS
    };
    let with_advice = |cause: String| {
        format!(
            "{cause}. The local model needs {TOKENIZER} and {} of {}, once. Connect to the network, \
             or set HF_ENDPOINT to a mirror, or copy the two files from {} into a folder and name \
             that as the model (ROUTER_MODEL, or `model` under [[models]])",
            models.join(" or "),
            repository.name,
            hub.page_url(repository),
        )
    };
    let tokenizer = hub.file(repository, &[TOKENIZER], tokenizer_checksum).await;
    let tokenizer = tokenizer.map_err(with_advice)?;
    let model = hub.file(repository, models, model_checksum).await;
    Ok(ModelFiles {
        model: model.map_err(with_advice)?,
        tokenizer,
        folder: hub.folder(repository),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(model: &str) -> String {
        match ModelSource::parse(model).unwrap() {
            ModelSource::Hub(repository) => repository.revision,
            folder => format!("{folder:?}"),
        }
    }

    #[test]
    fn only_the_default_model_is_pinned_implicitly() {
        assert_eq!(revision(DEFAULT_MODEL), DEFAULT_REVISION);
        assert_eq!(revision("acme/encoder"), "main");
        assert_eq!(revision("acme/encoder@v1.2"), "v1.2");
    }

    #[test]
    fn a_missing_folder_is_not_taken_for_a_hub_model() {
        for model in ["./gone", "/no/such", "../x", "a/b/c", "a/b@..", "a", ""] {
            let error = ModelSource::parse(model).unwrap_err();
            assert!(error.contains("neither a folder"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_folder_needs_a_tokenizer_and_a_model() {
        let folder = tempfile::tempdir().unwrap();
        let source = ModelSource::parse(folder.path().to_str().unwrap()).unwrap();
        let error = source.files().await.unwrap_err();
        assert!(error.ends_with("has no tokenizer.json"), "{error}");
        std::fs::write(folder.path().join(TOKENIZER), "t").unwrap();
        let error = source.files().await.unwrap_err();
        assert!(error.ends_with("or model.onnx"), "{error}");
        std::fs::write(folder.path().join("model.onnx"), "m").unwrap();
        assert_eq!(source.files().await.unwrap().model.bytes, b"m");
    }

    #[tokio::test]
    async fn the_offline_error_names_the_files_and_three_fixes() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move { while listener.accept().await.is_ok() {} });
        let cache = tempfile::tempdir().unwrap();
        let hub = Hub::new(&endpoint, cache.path().into()).unwrap();
        let repository = Repository {
            name: DEFAULT_MODEL.into(),
            revision: DEFAULT_REVISION.into(),
        };
        let error = from_hub(&hub, &repository).await.unwrap_err();
        for part in [HUB_MODELS[0], "network", "HF_ENDPOINT", "into a folder"] {
            assert!(error.contains(part), "{error}");
        }
    }
}
