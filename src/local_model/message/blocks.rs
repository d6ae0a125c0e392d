//! Finds blocks that a program or a paste put into a message: text between tags, code, and logs.

use super::{Asides, Priority, html};
use crate::decision::Ignored;

/// Each tag that is never closed costs a search to the end of the text.
const MAX_UNCLOSED_TAGS: usize = 16;

patterns! {
    OPENING_TAG = r"<([A-Za-z][A-Za-z0-9_:-]{0,63})(?:[ \t][^<>\n]*)?>";
    /// The name of a tag that marks the request itself.
    REQUEST_TAG = "^((user|current|latest|new)[_-]?)?(query|question|request|message|input|prompt|task)$|^(user|human)$";
    /// The name of a tag around something that an application adds for its own model.
    BACKGROUND_TAG = "system|reminder|context|history|conversation|transcript|memor|environment|instruction|rules|example|metadata";
    LOG_LINE = r"^\s*\[?([0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ]|[A-Z][a-z]{2} +[0-9]+ )?[0-9]{2}:[0-9]{2}:[0-9]{2}"
        r"|^\s*\[?(TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|SEVERE)[\]: ]"
        r#"|^\s*(Traceback \(most|File ".*", line [0-9]|Caused by:|Exception in thread|panic:|thread '.*panicked|goroutine [0-9]|npm ERR!|#[0-9]+ +[^ ]+[(:])"#
        r"|^\s*at .*([(/\\].*:[0-9]+|\(.*\)$|:line [0-9])|^\s*[A-Za-z_.$]*(Error|Exception)(:|$)|^\s*(error|warning)\[[A-Z0-9]+\]";
    CODE_LINE = r"[{}\[]\s*$|^\s*[\])}]+[,;]?\s*$|[(=].*;\s*$"
        r"|^\s*(def|class|if|for|while|elif|with) .*[(=\[].*:\s*$|^\s*(import [a-z_.]+$|from [a-z_.]+ import |#include )"
        r#"|^\s*((const|let|var) )?[A-Za-z_][A-Za-z0-9_.]* [:+]?= [^ ]|^\s*[A-Za-z_][A-Za-z0-9_.]*\(.*\)\s*$|^\s*"[^"]+": "#
        r"|^\s*(SELECT|FROM|WHERE|INSERT INTO|UPDATE|JOIN|GROUP BY|ORDER BY) ";
}

/// Removes fenced code, and blocks between tags that are not HTML's.
pub(super) fn remove_tagged(text: &str, asides: &mut Asides) -> String {
    let mut own = String::new();
    for (index, part) in text.split("```").enumerate() {
        if index % 2 == 0 {
            remove_elements(part, &mut own, asides);
        } else {
            asides.add(log_or_code(part.lines()), Priority::Fallback, part);
            own.push('\n');
        }
    }
    own
}

fn remove_elements(mut text: &str, own: &mut String, asides: &mut Asides) {
    let mut unclosed = 0;
    while unclosed < MAX_UNCLOSED_TAGS
        && let Some(found) = OPENING_TAG.captures(text)
    {
        let (tag, name) = (found.get_match(), &found[1]);
        let (lower, after) = (name.to_ascii_lowercase(), &text[tag.end()..]);
        let element = (!html::is_element(&lower)).then(|| after.split_once(&format!("</{name}>")));
        let Some(Some((content, rest))) = element else {
            unclosed += usize::from(element.is_some());
            own.push_str(&text[..tag.end()]);
            text = after;
            continue;
        };
        own.extend([&text[..tag.start()], "\n"]);
        if REQUEST_TAG.is_match(&lower) {
            own.extend([content, "\n"]);
        } else if BACKGROUND_TAG.is_match(&lower) {
            asides.add(Ignored::Markup, Priority::Background, content);
        } else {
            asides.add(Ignored::Markup, Priority::Fallback, content);
        }
        text = rest;
    }
    own.push_str(text);
}

/// Removes code and logs that have no fence. One such line alone may be the request, or a part of it.
pub(super) fn remove_pasted<'a>(mut lines: &[&'a str], asides: &mut Asides) -> Vec<&'a str> {
    let is_pasted = |line: &str| LOG_LINE.is_match(line) || CODE_LINE.is_match(line);
    let continues =
        |line: &&&str| is_pasted(line) || line.starts_with('\t') || line.starts_with("  ");
    let mut own = Vec::new();
    while let [first, rest @ ..] = lines {
        let is_start = !rest.is_empty() && is_pasted(first);
        let following = rest.iter().take_while(|it| is_start && continues(it));
        let (block, later) = lines.split_at(1 + following.count());
        if block.len() == 1 {
            own.push(*first);
        } else {
            let kind = log_or_code(block.iter().copied());
            asides.add(kind, Priority::Fallback, &block.join("\n"));
        }
        lines = later;
    }
    own
}

fn log_or_code<'a>(mut lines: impl Iterator<Item = &'a str>) -> Ignored {
    if lines.any(|line| LOG_LINE.is_match(line)) {
        Ignored::Log
    } else {
        Ignored::Code
    }
}
