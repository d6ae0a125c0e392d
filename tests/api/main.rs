//! Tests of the real binary over HTTP, and of the library through its public surface. They are
//! one program, since linking is the slow part of a test build.

#![cfg(test)]

mod access;
mod agents;
mod cli;
mod console;
mod conversations;
mod decisions;
mod demo;
mod dispatch;
mod eval;
mod faults;
mod front;
mod layers;
mod library;
mod local;
mod models;
mod problems;
mod protocols;
mod route;
mod streaming;
mod support;
mod upgrades;
