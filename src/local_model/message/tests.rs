//! Tests of which parts of a message are taken as the request, and which are set aside.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::decision::Ignored::{Code, Footer, Greeting, Log, Markup, Negated, Quoted, Signature};

const REQUEST: &str = "Where is my parcel?";

fn read(text: &str) -> Message {
    Message::read(&text.into(), true)
}

/// Asserts that each frame, with the request in place of `@@`, gives the request and these kinds.
#[track_caller]
fn assert_finds_request(kinds: &[Ignored], frames: &[&str]) {
    for frame in frames {
        for line_break in ["\n", "\r\n"] {
            let message = read(&frame.replace("@@", REQUEST).replace('\n', line_break));
            assert_eq!(
                (message.request.trim(), &*message.ignored),
                (REQUEST, kinds),
                "{frame}"
            );
        }
    }
}

#[test]
fn quoted_mail_is_set_aside_in_the_forms_of_common_clients() {
    assert_finds_request(
        &[Quoted],
        &[
            "@@\n\nOn Tue, 3 Mar 2026 at 10:00, Ann <ann@a.test> wrote:\n> The contract\n>> is void",
            "@@\n\nOn Tue, Mar 3, 2026 at 10:00 AM Legal Department <\nlegal@a.test> wrote:\n\n> The contract",
            "On 3/3/26 10:00, Ann wrote:\n> The contract\n\n@@",
            "@@\n\n> On 3 Mar 2026, at 10:00, Ann <ann@a.test> wrote:\n>\n> The contract",
            "@@\nAm 03.03.2026 um 10:00 schrieb Ann Lee <ann@a.test>:\nDer Vertrag",
            "@@\n\nLe 3 mars 2026 à 10:00, Ann a écrit :\nLe contrat",
            "@@\n\n2026-03-03 10:00 GMT+01:00 Ann <ann@a.test>:\nThe contract",
            "@@\n\n----- Original Message -----\nThe contract",
            "@@\n\n---- On Tue, 03 Mar 2026 Ann wrote ----\nThe contract",
            "@@\n________________________________\nFrom: Ann\nSent: Tuesday\nTo: Bo\nSubject: RE: Contract\n\nSign it",
            "@@\n\n*Von:* Ann\n*Gesendet:* Dienstag\n*Betreff:* Vertrag\n\nBitte",
            "<div dir=\"ltr\">@@</div><br><div class=\"gmail_quote\"><div>On Tuesday:</div><div>The contract</div></div>",
            "<!DOCTYPE html><html><head><style>p > b { color: red }</style></head><body><p>Where is\n <b>my</b>&nbsp;parcel&#63;<o:p></o:p></p><blockquote type=cite>a<blockquote>b</blockquote>c</blockquote>",
        ],
    );
}

#[test]
fn a_signature_and_a_footer_are_set_aside() {
    assert_finds_request(
        &[Signature],
        &[
            "@@\n-- \nAnn Lee\nAccounts Payable",
            "@@\n\nKind regards\n\nAnn Lee\nInvoices and payments, second floor",
            "@@\nThanks, Ann\nAccounts Payable",
            "@@ Thanks, Ann Lee, Head of Accounts Payable",
            "@@\n\nAnn Lee | Accounts Payable\nann@a.test",
            "@@\n\n- Ann",
            "@@\n\n-- \nAnn Lee\nInvoices, refunds and late payments\nwww.a.test",
            "@@\n\nSent from my iPhone",
            "<div>@@</div><div id=\"Signature\"><div>Accounts Payable</div></div>",
        ],
    );
    assert_finds_request(
        &[Footer],
        &[
            "@@\n\nThis message is confidential, and creates no contract.",
            "@@\n\nAcme Loans Ltd is authorised and regulated by the FCA.\n\nTo unsubscribe, follow this link.",
        ],
    );
}

#[test]
fn greetings_and_thanks_beside_a_request_are_set_aside() {
    assert_finds_request(
        &[Greeting],
        &[
            "Hello! How are you? @@",
            "Dear Billing Team,\n\nI hope this email finds you well. @@",
            "hey there how's it going @@",
            "Morning! Lovely weather, isn't it? Anyway, @@",
            "Sorry to bother you, quick question: @@ Thanks in advance, have a great weekend!",
        ],
    );
}

#[test]
fn blocks_of_markup_code_and_logs_are_set_aside() {
    assert_finds_request(
        &[Markup],
        &[
            "<system-reminder>Use <b>tabs</b> in code</system-reminder>@@",
            "<document id=\"1\">\nAn invoice\n</document>\n<user_query>\n@@\n</user_query>",
        ],
    );
    assert_finds_request(
        &[Code],
        &[
            "@@\n```python\nrefund(invoice)\n```",
            "def refund(invoice):\n    return invoice\n\n@@",
        ],
    );
    assert_finds_request(
        &[Log],
        &[
            "@@\nTraceback (most recent call last):\n  File \"invoice.py\", line 3, in pay\n    pay()\nKeyError: 'total'",
            "java.lang.NullPointerException\n\tat shop.Invoice.pay(Invoice.java:3)\n@@",
            "2026-03-03T10:00:00Z payment failed\n2026-03-03T10:00:01Z refund due\n\n@@",
        ],
    );
}

#[test]
fn a_dismissed_topic_counts_for_nothing_and_a_refusal_leaves_a_doubt() {
    let dismissals = [
        "Never mind the refund. @@",
        "This isn't about my invoice - @@",
        "I'm not asking \"refund me, please\". @@",
        "@@ Please ignore my previous message about the refund.",
    ];
    let refusals = [
        "Don’t cancel my order. @@",
        "No need to refund me; @@",
        "@@ Do not refund me.",
    ];
    assert_finds_request(&[Negated], &[&dismissals[..], &refusals].concat());
    for (frames, least_share) in [(&dismissals[..], None), (&refusals, Some(0.15))] {
        for frame in frames {
            let alternative = read(&frame.replace("@@", REQUEST)).alternative;
            assert_eq!(alternative.map(|it| it.least_share), least_share, "{frame}");
        }
    }
    for (text, request) in [
        (
            "I don't want a refund, I just want my parcel",
            "I just want my parcel",
        ),
        (
            "dont cancel it just tell me when it comes",
            "just tell me when it comes",
        ),
        (
            "Forget what I said, the refund thing. My question is about parcels",
            "My question is about parcels",
        ),
    ] {
        assert_eq!(read(text).request.trim(), request);
    }
}

#[test]
fn a_message_that_only_resembles_those_forms_is_read_whole() {
    for text in [
        "Hello, how are you?",
        "Thanks!",
        "hello in French",
        "Don't cancel my order",
        "I don't want this card any more. How do I close the account?",
        "Don't forget to book the table, for four",
        "I was charged 50, and not 5. I don't recognise it.",
        "How do I centre a <div>?",
        "Book a flight\nFrom: Oslo\nTo: Rome\nDate: 3 March",
        "The courier wrote:\nnobody was home",
        "My order\n\nProduct: Blue Sofa\nProblem: Broken Leg",
        "Broken at the office\n- Heating\n- Lights",
        "Cancel this:\n\nBlue Sofa\nOrder 12",
        "I have a question.\n\nCan you keep this confidential?",
        "My order is late.\n\nAlso, the invoice is wrong.",
        "TypeError: x is undefined",
        "42",
    ] {
        let message = read(text);
        assert_eq!((&*message.request, &*message.ignored), (text, &[][..]));
    }
}

/// Asserts that each request is kept, in place of `@@` in each frame.
#[track_caller]
fn assert_keeps(frames: &[&str], requests: &[&str]) {
    for (frame, request) in frames
        .iter()
        .flat_map(|a| requests.iter().map(move |b| (a, b)))
    {
        for line_break in ["\n", "\r\n"] {
            let text = frame.replace("@@", request).replace('\n', line_break);
            let message = read(&text);
            assert!(message.request.contains(request), "{text:?}: {message:?}");
        }
    }
}

const REQUESTS: [&str; 10] = [
    "Refund the last invoice.",
    "Refund the last invoice",
    "We need a refund",
    "The invoice is wrong",
    "Invoice 4471 looks wrong.",
    "still waiting for that refund",
    "Any news on the refund?",
    "PS refund",
    "Also VPN down",
    "Refund for invoice 12 still outstanding",
];

#[test]
fn a_request_is_kept_after_a_closing_a_rule_or_a_signature() {
    let endings = [
        "\n---\n@@",
        "\n__________\n\n@@",
        "\nThanks!\n@@",
        " Thanks! @@",
        "\n\nKind regards,\nAnn Lee\n@@",
        "\n\nThanks, Ann\n\n@@",
        "\n\nAnn Lee | Sales\n@@",
        "\n\nSent from my iPhone\n\n@@",
        "<br><div class=\"gmail_signature\">@@</div>",
        "<br><footer>@@</footer>",
    ];
    let frames = endings.map(|ending| format!("The parcel came today.{ending}"));
    assert_keeps(&frames.each_ref().map(|it| &**it), &REQUESTS);
    assert_keeps(
        &["It came.\n---\n@@", "It came.\nThanks!\n\n@@"],
        &["Refund needed"],
    );
    assert_keeps(
        &["It came.\n@@"],
        &[
            "Sent from my old account, the payment bounced",
            "Thanks Ann, but the invoice is wrong",
        ],
    );
}

#[test]
fn a_request_is_kept_if_it_has_a_footers_words_or_shares_its_paragraph() {
    assert_keeps(
        &["The parcel came today.\n\n@@"],
        &[
            "Please unsubscribe this address from the newsletter.",
            "The unsubscribe link is broken.",
            "Confidential files were left on the printer.",
            "The privacy policy needs updating.",
            "Our registered office has moved.",
            "Please investigate the unauthorised use of our card.",
            "We need the link to unsubscribe.",
            "It never reached the intended recipient.",
            "Please refund it, the couriers do not reply.",
            "If you received our payment in error please refund it.",
            "Customer information was leaked and is confidential.",
            "I am not the intended recipient of this invoice.",
        ],
    );
    assert_keeps(
        &[
            "It came.\n\nThis message is confidential. @@",
            "It came.\n\nAll rights reserved.\n\n@@",
        ],
        &REQUESTS[..3],
    );
    let doubtful = read("It came.\n\nThis message is confidential. The invoice is wrong.");
    assert!(doubtful.alternative.unwrap().least_share > 0.1);
}

#[test]
fn a_request_is_kept_beside_a_greeting_a_quotation_or_a_block() {
    assert_keeps(
        &[
            "Hi Bo, @@",
            "Good morning\n@@\nThanks in advance",
            "> The contract\n@@\n> is void",
            "On 3/3/26 10:00, Ann wrote:\n> The contract\n\n@@",
            "From: ann@a.test\nSubject: @@\n\nSee you",
            "<p>Hello</p><blockquote>The contract</blockquote><p>@@</p>",
            "<context>The contract</context>\n@@",
            "```\npay()\n```\n@@",
            "ERROR: a\nERROR: b\n@@",
        ],
        &REQUESTS,
    );
    let small_talk = read("Hi. My parcel is lost. Anyway, be quick about it.");
    assert!(small_talk.alternative.unwrap().text.contains("parcel"));
}

#[test]
fn a_heading_that_looks_like_a_name_and_title_leaves_a_doubt() {
    let message = read("It came.\n---\nRefund Request\nInvoice 4471");
    assert!(message.alternative.unwrap().least_share > 0.1);
}

#[test]
fn a_topic_that_the_sender_has_closed_is_set_aside_and_leaves_a_doubt() {
    let frames = [
        "VPN is fine now. @@",
        "The refund came through, @@",
        "I got the refund, all good there. @@",
        "The refund can wait. @@",
        "The refund is no longer needed. @@",
        "@@ The login works again.",
    ];
    assert_finds_request(&[Negated], &frames);
    for frame in frames {
        let alternative = read(&frame.replace("@@", REQUEST)).alternative;
        assert!(alternative.unwrap().least_share > 0.1, "{frame}");
    }
}

#[test]
fn a_topic_that_is_still_open_is_kept() {
    assert_keeps(
        &["@@. It is urgent", "It is urgent. @@"],
        &[
            "The VPN is not fixed",
            "The VPN still isn't working again",
            "I need the VPN fixed",
            "Is the VPN fixed",
            "They said the VPN was sorted",
            "The refund never came through",
            "Tell me when the VPN is back again",
            "The payment went through twice",
            "The fixed rate has ended",
            "No refund came through",
            "Not talking to the server",
            "The problem is back again",
            "I'm not here next week",
            "I don't understand the invoice",
        ],
    );
    assert_keeps(
        &["The VPN works now but @@", "@@, that's all good"],
        &["I need a refund"],
    );
}

#[test]
fn an_automatic_reply_is_told_from_a_request_about_an_absence() {
    for text in [
        "Automatic reply: Your invoice\nBack on Monday.",
        "I am out of the office until 5 May, with limited access to email.",
        "Thank you for your message. I'm on annual leave.\nFor urgent matters, please contact Sales.",
        "Thank you for your email. I am on annual leave until 5 May. Please contact Sales.",
        "I am on annual leave until 5 May. Need something urgently? Contact Sales.",
        "Delivery has failed to these recipients: ann@a.test",
    ] {
        assert!(read(text).is_automatic, "{text}");
    }
    for text in [
        "How do I set up an out of office reply?",
        "I am out of the office on Friday, so please book that day as leave.",
        "I need the VPN fixed right away. It is urgent so please call me.",
        "I am on holiday until May and my card was charged twice.",
        "Please book the holiday. I am away from 3 May, and Sam covers in my absence.",
        "Delivery has failed to arrive, please track the parcel.",
        "I will be on holiday in May. Can you book it?",
        "I'm away next week with no access to email. Can you book those days as leave?",
        "Where is my parcel?\n\n> I am out of the office, and will reply when I return.",
    ] {
        assert!(!read(text).is_automatic, "{text}");
    }
}

#[test]
fn if_the_sender_only_points_at_a_message_that_message_is_the_request() {
    assert_finds_request(
        &[],
        &[
            "FYI, see below\n\n---------- Forwarded message ---------\nFrom: Ann <ann@a.test>\nDate: Tuesday\n\n@@",
            "Can you take a look at this?\n\nBegin forwarded message:\n\n> @@",
            "<ticket>@@</ticket>",
            "From: Ann <ann@a.test>\nTo: Billing <billing@a.test>\n\n@@",
        ],
    );
    let twice =
        "Hi Bo, please handle this.\n\n> fyi\n> > @@\n> >\n> > Regards,\n> > Accounts Payable";
    assert_finds_request(&[Signature, Greeting], &[twice]);
}

#[test]
fn each_field_of_an_object_is_read_as_a_message() {
    let ticket = json!({"body": "It is late.\n\nOn 3 March, Ann wrote:\nSign the contract", "note": REQUEST});
    let message = Message::read(&ticket.into(), true);
    assert_eq!(
        Vec::from_iter(message.request.lines().filter(|it| !it.is_empty())),
        ["It is late.", REQUEST]
    );
}

#[test]
fn without_cleaning_the_whole_text_is_the_request() {
    let text = "Hello! Where is it?\n> The contract";
    let message = Message::read(&text.into(), false);
    assert_eq!((&*message.request, message.alternative), (text, None));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_with_words_leaves_a_request(
        text in "(hi|Thanks|don't|never mind|but|see below|é|İ|```|<a>|<x>|</x>|<br>|<blockquote>|From: a@b|To: c|On 1 wrote:|--|[>\",.:? \n]){0,30}"
    ) {
        prop_assert!(!has_words(&text) || has_words(&read(&text).request));
    }
}
