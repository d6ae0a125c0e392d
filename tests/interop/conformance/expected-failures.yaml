# What the MCP conformance suite fails or warns of, for revisions 2026-07-28 and 2025-11-25. Only a
# scenario that needs a fixture, or a feature that the router does not offer, belongs here.
# `scenario:check` excuses one check. An entry that passes fails the run.
#
# The suite also runs scenarios that it does not score, so they need no entry. Of those, `tasks-*`
# fail because the router does not offer the tasks extension, and `json-schema-2020-12` and
# `http-custom-header-server-validation` because they need fixture tools.
server:
  # These call a fixture tool, such as `test_simple_text`. test_mcp_clients.py checks text, images,
  # embedded files, errors and progress through `ask` instead.
  - tools-call-simple-text
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content
  - tools-call-error
  - tools-call-with-progress

  # These call the fixture tool `test_missing_capability`.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400

  # This calls the fixture tool `test_streaming_elicitation`.
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream

  # This calls the fixture tool `test_logging_tool`.
  - server-stateless:sep-2575-server-no-log-without-loglevel

  # These need fixture tools or prompts that ask the client for input, a completion or its roots.
  # The router returns an agent's question as a result, and sends no requests to a client.
  - input-required-result-basic-elicitation
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-request-state
  - input-required-result-multiple-input-requests
  - input-required-result-multi-round
  - input-required-result-missing-input-response
  - input-required-result-non-tool-request
  - input-required-result-result-type
  - input-required-result-tampered-state
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums

  # The router offers no resources, and does not declare that capability.
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - sep-2164-resource-not-found:sep-2164-error-code
  - sep-2164-resource-not-found:sep-2164-data-uri
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints

  # The router offers no prompts, and does not declare that capability.
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - caching:sep-2549-prompts-list-caching-hints

  # Completion is for the arguments of prompts and resources.
  - completion-complete

  # The router sends no log to clients, and does not declare that capability.
  - logging-set-level
  - tools-call-with-logging

  # This warns that `initialize` gave no session id. Sessions are optional, and the router keeps
  # none, so that any replica serves any call.
  - server-sse-multiple-streams:server-sse-multiple-streams-session
