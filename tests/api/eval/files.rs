//! Tests of the forms and encodings in which `eval` reads its cases.

use super::*;

#[tokio::test]
async fn cases_are_read_in_every_documented_format() {
    let fixture = Fixture::start().await;
    let plain = "input,expected\n\"a=0.9 b=0.9 é, \"\"x\"\"\",\"a, b\"\nc=0.1,\n";
    let utf16 = format!("\u{feff}{plain}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let fenced = format!("```csv\n{plain}```\n");
    let forms = [
        plain,
        &fenced,
        "cases:\n- input: a=0.9 b=0.9 é, \"x\"\n  expected: [a, b]\n- input: c=0.1\n  expected:\n",
        "\u{feff}Cases, \"May;;\r\n\r\n Expected ;INPUT;id\r\nA|B;\"a=0.9 b=0.9 é, \"\"x\"\"\";1\r\n;;\r\n;c=0.1;2",
        "input\texpected\ra=0.9 b=0.9 é, \"x\"\t['a', 'b']\rinput\texpected\rc=0.1\t[]\r",
        "\u{feff}{\"input\": \"a=0.9 b=0.9 é, \\\"x\\\"\", \"expected\": [\"b\", \"a\"]}\r\n\r\n{\"input\": \"c=0.1\", \"expected\": []}",
        r#"{"cases": [{"input": "a=0.9 b=0.9 é, \"x\"", "expected": "a;b"}, {"input": "c=0.1", "expected": null}]}"#,
    ];
    for form in forms.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let report = fixture
            .report(form, "--activation-threshold 0.5 --concurrency 1")
            .await;
        assert_eq!(counts(&report["end_to_end"]), (2, 2));
        let asked = fixture.model.seen().into_iter().rev().nth(1).unwrap();
        assert!(
            asked.text.contains(r#"a=0.9 b=0.9 é, \"x\"""#),
            "{}",
            asked.text
        );
    }
}

#[tokio::test]
async fn an_ambiguous_file_is_refused_with_its_line() {
    let fixture = Fixture::start().await;
    for (cases, message) in [
        (
            &b"input,expected\nx,a\n\ny,zed"[..],
            "line 4: expected names \"zed\"",
        ),
        (
            b"input,expected\nhello, there,a",
            "line 2: \"a\" stands in no named column",
        ),
        (
            b"expected,input\na,\"open\nb,next\n",
            "line 2: a quote is never closed",
        ),
        (
            b"input,expected\nx,a\nalone",
            "line 3: has no expected cell",
        ),
        (b"input,expected\n,a", "line 2: input must not be blank"),
        (
            b"input,expected,Expected\nx,a,b",
            "line 1: two columns are named expected",
        ),
        (b"input,expected\ncaf\xe9,a", "line 2: is not UTF-8"),
        (b"text,label\nx,a", "names the columns input and expected"),
        (b"input,expected\n", "holds no cases"),
        (
            b"```json\n// May\n[{},\n]\n```",
            "line 4: is not valid JSON at column 1: remove the comma",
        ),
        (b"[\n{\"input\": \"x\"}]", "line 2: expected is required"),
        (
            b"{\"input\": \"x\", \"expected\": []}\n{\"input\" 1}",
            "line 2: is not valid JSON",
        ),
    ] {
        fixture.eval(cases, "").await.exits(2).says(message);
    }
    fixture.write("agents.json", "[{\"name\": \"a\"},\n{\"name\": \"A\"}]");
    fixture
        .eval("", "")
        .await
        .exits(2)
        .says("agents.json: line 2: the name \"A\" is taken");
    assert!(fixture.model.seen().is_empty());
}

#[tokio::test]
async fn utf16_is_read_in_both_byte_orders_and_needs_its_byte_order_mark() {
    let fixture = Fixture::start().await;
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(to_bytes));
        let marked = encode("\u{feff}input,expected\nb=0.9 é,b\n");
        assert_eq!(fixture.report(marked, "").await["score"], 1.0);
        assert!(fixture.model.last().text.contains("b=0.9 é"));
        for text in ["input,expected\nb=0.9,b\n", "input,expected\nb=0.9 é,b\n"] {
            let ran = fixture.eval(encode(text), "").await.exits(2);
            ran.says("line 1: is not UTF-8, or UTF-16 with a byte order mark");
        }
    }
}

#[tokio::test]
async fn undecodable_text_is_refused_with_its_file_its_line_and_the_fix() {
    let fixture = Fixture::start().await;
    let utf16 = |ending: &[u8]| {
        let units = "\u{feff}input,expected\nx,a\ny,a".encode_utf16();
        [&Vec::from_iter(units.flat_map(u16::to_le_bytes)), ending].concat()
    };
    for cases in [
        // Half of a code unit, and half of a surrogate pair.
        utf16(b"b"),
        utf16(b"\x00\xd8"),
        // Mac OS Roman, with that system's line breaks.
        b"input,expected\rx,a\rcaf\x8e,a".to_vec(),
        // A replacement character in the file is not the error.
        b"input,expected\r\n\xef\xbf\xbd,a\r\ncaf\xe9,a".to_vec(),
    ] {
        let ran = fixture.eval(cases, "").await.exits(2);
        ran.says("standard input: line 3: is not UTF-8")
            .says("save the file as UTF-8");
    }
}

#[tokio::test]
async fn agents_are_read_from_csv_and_are_not_saved_over_it() {
    let fixture = Fixture::start().await;
    fixture.write("agents.csv", "Name;Tags\na;\nb;rare, old\n");
    let eval = async |flags: &str| {
        let mut command = command();
        let files = "eval --config router.toml --agents agents.csv --cases -";
        command.args(files.split(' ').chain(flags.split(' ')));
        let cases = b"input,expected\n\"a=0.9 b=0.1\ninput: a line of a cell\",b";
        Ran::of(command.current_dir(fixture.dir.path()), cases).await
    };
    assert_eq!(eval("--tags old --json").await.json()["score"], 1.0);
    let refused = eval("--tune --save-agents agents.csv").await;
    refused.exits(2).says("writes a file of JSON");
}
