//! Locates an encoder's ONNX model, tokenizer and profile in a folder, in the user's cache, or on the hub.

use std::path::{Path, PathBuf};

use super::encoder_profile::{DEFAULT, EncoderProfile, MULTILINGUAL, PinnedFiles};
use super::hashed_file::HashedFile;
use super::hub::Repository;

pub(super) const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
/// The value of the `model` setting that selects the built-in multilingual encoder.
const MULTILINGUAL_MODEL: &str = "multilingual";

/// A folder's own profile, which is optional.
const PROFILE: &str = "profile.toml";
const TOKENIZER: &str = "tokenizer.json";
/// The paths at which export tools put the model, in order of preference. A quantised model is
/// twice as fast.
const HUB_MODELS: [&str; 2] = ["onnx/model_quantized.onnx", "onnx/model.onnx"];
const TOP_LEVEL_MODELS: [&str; 2] = ["model_quantized.onnx", "model.onnx"];

#[derive(Debug)]
pub(super) struct ModelFiles {
    pub model: HashedFile,
    pub tokenizer: HashedFile,
    pub profile: EncoderProfile,
    /// The folder that contains the two files.
    pub folder: PathBuf,
}

/// Reads `model` as a folder if that folder exists, and otherwise as a built-in encoder, or as
/// `owner/name` with an optional `@revision`.
pub(super) async fn locate(model: &str) -> Result<ModelFiles, String> {
    if Path::new(model).is_dir() {
        return from_folder(Path::new(model)).await;
    }
    let pinned = built_in(model);
    let (name, revision) = match pinned {
        Some(files) => (&*files.repository, &*files.revision),
        None => name_and_revision(model)?,
    };
    from_hub(Repository::from_env(name, revision)?, pinned).await
}

fn built_in(model: &str) -> Option<&'static PinnedFiles> {
    let default = DEFAULT.files.as_ref()?;
    let with_revision = format!("{}@{}", default.repository, default.revision);
    match model {
        MULTILINGUAL_MODEL => MULTILINGUAL.files.as_ref(),
        _ => (model == default.repository || model == with_revision).then_some(default),
    }
}

fn name_and_revision(model: &str) -> Result<(&str, &str), String> {
    let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
    // The characters are restricted because these parts end up in a file path and in a URL.
    let is_safe = |part: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.chars().all(allowed)
    };
    match name.split_once('/') {
        Some((owner, rest)) if [owner, rest, revision].into_iter().all(is_safe) => {
            Ok((name, revision))
        }
        _ => Err(format!(
            "'{model}' is neither a folder that exists nor a hub model such as {DEFAULT_MODEL}, \
             nor '{MULTILINGUAL_MODEL}'"
        )),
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
    let tokenizer = read(&[TOKENIZER]).await?;
    let model = read(&[HUB_MODELS, TOP_LEVEL_MODELS].concat()).await?;
    let path = folder.join(PROFILE);
    let profile = if path.exists() {
        let file = read(&[PROFILE]).await?;
        toml::from_slice(&file.bytes)
            .map_err(|error| format!("{} is not a valid profile: {error}", path.display()))?
    } else {
        EncoderProfile::of_model(&model.sha256)
    };
    Ok(ModelFiles {
        model,
        tokenizer,
        profile,
        folder: folder.into(),
    })
}

async fn from_hub(source: Repository, pinned: Option<&PinnedFiles>) -> Result<ModelFiles, String> {
    let tokenizer = pinned.map_or(TOKENIZER, |files| &files.tokenizer.path);
    let models = pinned.map_or(HUB_MODELS.to_vec(), |files| vec![&files.model.path]);
    let with_advice = |cause: String| {
        format!(
            "{cause}. The local model needs {tokenizer} and {} of {}, once. Connect to the network, \
             or set HF_ENDPOINT to a mirror, or copy the two files from {} into a folder and name \
             that as the model (ROUTER_MODEL, or `model` under [[models]])",
            models.join(" or "),
            source.name,
            source.page_url(),
        )
    };
    let (tokenizer_checksum, model_checksum) = pinned.map(|it| (&it.tokenizer, &it.model)).unzip();
    let tokenizer = source.file(&[tokenizer], tokenizer_checksum).await;
    let tokenizer = tokenizer.map_err(with_advice)?;
    let model = source.file(&models, model_checksum).await;
    let model = model.map_err(with_advice)?;
    Ok(ModelFiles {
        profile: EncoderProfile::of_model(&model.sha256),
        model,
        tokenizer,
        folder: source.folder,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(model: &str) -> &str {
        assert_eq!(built_in(model), None);
        name_and_revision(model).unwrap().1
    }

    #[test]
    fn only_the_built_in_encoders_are_pinned() {
        let default = DEFAULT.files.as_ref().unwrap();
        for (model, files) in [
            (DEFAULT_MODEL, default),
            (&format!("{DEFAULT_MODEL}@{}", default.revision), default),
            ("multilingual", MULTILINGUAL.files.as_ref().unwrap()),
        ] {
            assert_eq!(built_in(model), Some(files));
        }
        assert_eq!(revision(&format!("{DEFAULT_MODEL}@main")), "main");
        assert_eq!(revision("acme/encoder"), "main");
        assert_eq!(revision("acme/encoder@v1.2"), "v1.2");
    }

    #[tokio::test]
    async fn a_missing_folder_is_not_taken_for_a_hub_model() {
        for model in ["./gone", "/no/such", "../x", "a/b/c", "a/b@..", "a", ""] {
            let error = locate(model).await.unwrap_err();
            assert!(error.contains("neither a folder"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_folder_needs_a_tokenizer_and_a_model() {
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().to_str().unwrap();
        let error = locate(model).await.unwrap_err();
        assert!(error.ends_with("has no tokenizer.json"), "{error}");
        std::fs::write(folder.path().join(TOKENIZER), "t").unwrap();
        let error = locate(model).await.unwrap_err();
        assert!(error.ends_with("or model.onnx"), "{error}");
        std::fs::write(folder.path().join("model.onnx"), "m").unwrap();
        assert_eq!(locate(model).await.unwrap().model.bytes, b"m");

        std::fs::write(
            folder.path().join(PROFILE),
            "\u{feff}prefix = 'query: '\r\n",
        )
        .unwrap();
        let profile = locate(model).await.unwrap().profile;
        assert_eq!(
            (&*profile.prefix, profile.weights),
            ("query: ", DEFAULT.weights)
        );
        std::fs::write(folder.path().join(PROFILE), "pooling = 'max'").unwrap();
        let error = locate(model).await.unwrap_err();
        assert!(
            error.contains("profile.toml is not a valid") && error.contains("`cls`"),
            "{error}"
        );
    }

    #[tokio::test]
    async fn the_offline_error_names_the_files_and_three_fixes() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move { while listener.accept().await.is_ok() {} });
        let cache = tempfile::tempdir().unwrap();
        let repository = Repository::new(&endpoint, cache.path(), DEFAULT_MODEL, "main").unwrap();
        let error = from_hub(repository, DEFAULT.files.as_ref())
            .await
            .unwrap_err();
        for part in [HUB_MODELS[0], "network", "HF_ENDPOINT", "into a folder"] {
            assert!(error.contains(part), "{error}");
        }
    }
}
