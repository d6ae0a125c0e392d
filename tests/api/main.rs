//! Tests of the real binary over HTTP, and of the library through its public API. They are
//! built as one test binary, because linking is the slow part of a test build.

#![cfg(test)]

mod a2a_server;
mod access;
mod agent_files;
mod agent_warnings;
mod agents;
mod charsets;
mod cli;
mod console;
mod container;
mod conversations;
mod decisions;
mod declines;
mod demo;
mod dispatch;
mod eval;
mod failover;
mod faults;
mod fit;
mod histories;
mod http_agents;
mod hub;
mod idempotency;
mod import;
mod layers;
mod learning;
mod library;
mod llm;
mod local;
mod local_confidence;
mod mcp_server;
mod model_limits;
mod model_load;
mod model_traces;
mod models;
mod openai_api;
mod parts;
mod placeholders;
mod problems;
mod protocols;
mod reload;
mod removed_agents;
mod route;
mod streaming;
mod support;
mod teams;
mod upgrades;
