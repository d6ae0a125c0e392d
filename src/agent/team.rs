//! A team is a tag to which some admin key is limited. Its agents are those with that tag.

pub(crate) struct Team {
    pub tag: String,
    /// The fields of `context` that its agents get from a key which reaches beyond the team.
    pub context_fields: Vec<String>,
}
