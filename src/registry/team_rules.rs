//! What an admin key that is limited to tags may write. Without these rules, one team could have
//! another team's requests sent to its own agent, or call another team's agent as its own.

use super::RegistryError;
use super::action::Checker;
use crate::agent::{AgentSpec, UrlClaim};
use crate::outbound::REDACTED;

impl Checker<'_> {
    /// Checks an agent that the key creates, or with which it replaces the `previous` version.
    pub(super) fn check_team_rules(
        &self,
        spec: &AgentSpec,
        previous: Option<&AgentSpec>,
    ) -> Result<(), RegistryError> {
        let scope = self.scope;
        if scope.is_unlimited() {
            return Ok(());
        }
        let agent = match spec.name.as_str() {
            "" => "each agent",
            name => name,
        };
        if !scope.manages(&spec.tags) {
            return Err(RegistryError::Forbidden(format!(
                "{agent} must have one or more of this key's tags ({scope}), and no others"
            )));
        }
        // One address may serve many sites, so this header is a part of the URL.
        let mut headers = spec.headers.exposed();
        if headers.any(|(name, value)| name.eq_ignore_ascii_case("host") && value != REDACTED) {
            let message = "a key that is limited to tags cannot set an agent's Host header";
            return Err(RegistryError::Forbidden(message.into()));
        }
        // A holder gets every later turn, whichever team it is for. The key may keep what was granted.
        if spec.hold && !previous.is_some_and(|it| it.hold) {
            let message =
                "a key that is limited to tags cannot set hold; ask an admin without tags";
            return Err(RegistryError::Forbidden(message.into()));
        }
        let has_moved = previous.is_none_or(|it| it.identity() != spec.identity());
        let token_url = |spec: &AgentSpec| spec.oauth2.as_ref().map(|it| it.url.clone());
        let has_new_token_url =
            spec.oauth2.is_some() && token_url(spec) != previous.and_then(token_url);
        if (has_moved || has_new_token_url) && self.rules.client()?.guard.allowed.is_none() {
            return Err(RegistryError::Forbidden(
                "a key that is limited to tags can register only hosts in server.allowed_agent_hosts, which the config file does not set".into(),
            ));
        }
        if has_moved && self.is_taken(spec) {
            return Err(RegistryError::Conflict(format!(
                "the url of {agent} must not lead to another team's agent; choose another, or ask an admin without tags to register it"
            )));
        }
        Ok(())
    }

    fn is_taken(&self, spec: &AgentSpec) -> bool {
        let taken = self.taken_urls.get_or_init(|| {
            let agents = self.all.all().map(|entry| &entry.spec);
            let others = agents.filter(|agent| !self.scope.manages(&agent.tags));
            others.filter_map(UrlClaim::of).collect()
        });
        UrlClaim::of(spec).is_some_and(|own| taken.iter().any(|it| it.overlaps(&own)))
    }
}
