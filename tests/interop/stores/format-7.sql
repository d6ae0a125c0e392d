--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: router_agents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_agents (
    name_key text NOT NULL,
    "position" bigint NOT NULL,
    revision bigint NOT NULL,
    record text NOT NULL
);


--
-- Name: router_answers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_answers (
    id bigint NOT NULL,
    digest text NOT NULL,
    user_digest text NOT NULL,
    has_state boolean NOT NULL,
    record text NOT NULL
);


--
-- Name: router_conversation_users; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_conversation_users (
    owner text NOT NULL,
    id text NOT NULL,
    user_digest text NOT NULL
);


--
-- Name: router_conversations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_conversations (
    owner text NOT NULL,
    id text NOT NULL,
    expires_at bigint NOT NULL,
    record text NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    bytes bigint DEFAULT 0 NOT NULL,
    saved_at bigint DEFAULT 0 NOT NULL,
    chat text,
    instructions text DEFAULT ''::text NOT NULL
);


--
-- Name: router_decisions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_decisions (
    id text NOT NULL,
    time_ms bigint NOT NULL,
    owner text NOT NULL,
    key_tags text NOT NULL,
    router text NOT NULL,
    conversation_id text NOT NULL,
    request_id text NOT NULL,
    agents text NOT NULL,
    is_fallback boolean NOT NULL,
    is_no_match boolean NOT NULL,
    probability bigint,
    record text NOT NULL,
    teams text DEFAULT '[]'::text NOT NULL,
    user_digest text DEFAULT ''::text NOT NULL,
    is_declined boolean DEFAULT false NOT NULL
);


--
-- Name: router_decision_groups; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.router_decision_groups AS
 WITH RECURSIVE newest AS (
         SELECT d.key_tags,
            d.teams,
            d.owner,
            d.time_ms
           FROM ( SELECT router_decisions.key_tags,
                    router_decisions.teams,
                    router_decisions.owner,
                    router_decisions.time_ms
                   FROM public.router_decisions
                  ORDER BY router_decisions.key_tags DESC, router_decisions.teams DESC, router_decisions.owner DESC, router_decisions.time_ms DESC
                 LIMIT 1) d
        UNION ALL
         SELECT d.key_tags,
            d.teams,
            d.owner,
            d.time_ms
           FROM (newest n
             JOIN public.router_decisions d ON ((d.id = ( SELECT router_decisions.id
                   FROM public.router_decisions
                  WHERE (ROW(router_decisions.key_tags, router_decisions.teams, router_decisions.owner, router_decisions.time_ms) < ROW(n.key_tags, n.teams, n.owner, 0))
                  ORDER BY router_decisions.key_tags DESC, router_decisions.teams DESC, router_decisions.owner DESC, router_decisions.time_ms DESC
                 LIMIT 1))))
        )
 SELECT newest.key_tags,
    newest.teams,
    newest.owner,
    newest.time_ms
   FROM newest;


--
-- Name: router_erasure_state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_erasure_state (
    id integer NOT NULL,
    digest_key text NOT NULL,
    version bigint NOT NULL,
    vacuumed bigint NOT NULL,
    CONSTRAINT router_erasure_state_id_check CHECK ((id = 1))
);


--
-- Name: router_erasures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_erasures (
    version bigint NOT NULL,
    subject text NOT NULL,
    time_us bigint NOT NULL
);


--
-- Name: router_examples; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_examples (
    id text NOT NULL,
    name_key text NOT NULL,
    called_ms bigint NOT NULL,
    retry_ms bigint NOT NULL,
    failures bigint NOT NULL,
    error text NOT NULL,
    examples text NOT NULL
);


--
-- Name: router_exchanges; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_exchanges (
    owner text NOT NULL,
    id text NOT NULL,
    "position" bigint NOT NULL,
    turns bigint NOT NULL,
    record text NOT NULL
);


--
-- Name: router_formats; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_formats (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


--
-- Name: router_label_origins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_label_origins (
    label_id text NOT NULL,
    subject text NOT NULL
);


--
-- Name: router_label_vectors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_label_vectors (
    label_id text NOT NULL,
    encoder text NOT NULL,
    vector bytea NOT NULL
);


--
-- Name: router_label_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_label_versions (
    id integer NOT NULL,
    version bigint NOT NULL,
    last_deletion bigint NOT NULL,
    CONSTRAINT router_label_versions_id_check CHECK ((id = 1))
);


--
-- Name: router_labels; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_labels (
    id text NOT NULL,
    router text NOT NULL,
    key_tags text NOT NULL,
    source text NOT NULL,
    agents text NOT NULL,
    time_ms bigint NOT NULL,
    version bigint NOT NULL,
    record text NOT NULL
);


--
-- Name: router_learning; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_learning (
    router text NOT NULL,
    record text NOT NULL
);


--
-- Name: router_registry; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_registry (
    id integer NOT NULL,
    version bigint NOT NULL,
    CONSTRAINT router_registry_id_check CHECK ((id = 1))
);


--
-- Name: router_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_runs (
    id text NOT NULL,
    key_digest bytea NOT NULL,
    request_digest bytea NOT NULL,
    owner text NOT NULL,
    conversation_id text DEFAULT ''::text NOT NULL,
    user_digest text DEFAULT ''::text NOT NULL,
    expires_at bigint NOT NULL,
    alive_until bigint,
    reply bytea,
    task_state text DEFAULT ''::text NOT NULL
);


--
-- Name: router_vectors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.router_vectors (
    encoder text NOT NULL,
    text_hash bytea NOT NULL,
    vector bytea NOT NULL
);


--
-- Data for Name: router_agents; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_agents VALUES ('météo 天気', 1, 1, '{"name":"Météo 天気","url":"http://agents.invalid/weather?user={{context.user}}","description":"Weather forecasts","examples":["Will it rain tomorrow?","How hot is it in Rome?"],"protocol":"http","headers":{"x-api-key":"weather-secret"},"tags":["public","read-only"],"enabled":true,"activation_threshold":0.35,"timeout_ms":45000,"retries":2,"method":"PUT","body":{"q":"{{input}}","nothing":null,"big":1180591620717411303424},"output_pointer":"/forecast"}');
INSERT INTO public.router_agents VALUES ('writer', 2, 2, '{"name":"writer","url":"http://agents.invalid/v1","description":"writer","examples":[],"protocol":"openai","headers":{},"tags":[],"enabled":false,"timeout_ms":60000,"retries":0,"model":"m"}');
INSERT INTO public.router_agents VALUES ('travel', 3, 3, '{"name":"travel","url":"http://agents.invalid/adk","description":"travel","examples":[],"protocol":"adk","headers":{},"tags":[],"enabled":true,"timeout_ms":60000,"retries":0,"app":"trips"}');
INSERT INTO public.router_agents VALUES ('search', 4, 4, '{"name":"search","url":"http://agents.invalid/mcp","description":"Searches documents","examples":[],"protocol":"mcp","headers":{},"tags":[],"enabled":true,"timeout_ms":60000,"retries":0,"tool":"find","discovered":{"revision":"2025-06-18","text_argument":"q","mirrors_arguments":false}}');
INSERT INTO public.router_agents VALUES ('billing', 5, 5, '{"name":"billing","url":"http://agents.invalid/billing","description":"Invoices and currency conversion","examples":["Convert my balance"],"protocol":"a2a","headers":{},"tags":[],"enabled":true,"timeout_ms":60000,"retries":0,"discovered":{"url":"http://agents.invalid/billing/rpc","binding":"JSONRPC","version":"0.3","streams":false,"gives_data":false}}');


--
-- Data for Name: router_answers; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: router_conversation_users; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: router_conversations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_conversations VALUES ('ops', 'chat-1', 4954849080058, '{"threads":{"billing":{"agent":"billing","address":"098bb4e5465f8188408b0b7a","state":{"context_id":"c1","task_id":"t1","delivered":["f8925cc9abe8cb4e"]},"awaiting":true,"side_turns":0,"position":1886481631198912129}}}', 6118621898151908355, 354, 1799089080063541, NULL, '');
INSERT INTO public.router_conversations VALUES ('ops', 'waiting', 4954849080633, '{"threads":{"billing":{"agent":"billing","address":"098bb4e5465f8188408b0b7a","state":{"context_id":"c1","task_id":"t1","delivered":["f8925cc9abe8cb4e"]},"awaiting":true,"side_turns":0,"position":1886481631771731488}}}', -6201096083274043013, 354, 1799089080641982, NULL, '');
INSERT INTO public.router_conversations VALUES ('ops', 'completed', 4954849080717, '{"threads":{"billing":{"agent":"billing","address":"098bb4e5465f8188408b0b7a","state":{"context_id":"c1"},"awaiting":false,"side_turns":0,"position":1886481631865013483}}}', -4440432841729254549, 417, 1799089080720789, NULL, '');


--
-- Data for Name: router_decisions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_decisions VALUES ('01a2e210-c6ec-7298-a1b4-6442532a0e94', 1799089080064, 'ops', '', '', 'chat-1', '01a2e210-c6ec-7298-a1b4-6442532a0e94', '
billing
', false, false, NULL, '{"id":"01a2e210-c6ec-7298-a1b4-6442532a0e94","time_ms":1799089080064,"key":"ops","conversation_id":"chat-1","input":"Convert 12 dollars","input_truncated":false,"dry_run":false,"mode":"choice","reason":"direct","model":null,"duration_ms":0.068,"selected":["billing"],"failed":[],"probabilities":{},"probability":null,"origin":{"user":"","conversation":"NUCPQ451NCHVos7_wPjaKg","began_us":1799089080045286}}', '[]', '', false);
INSERT INTO public.router_decisions VALUES ('01a2e210-c702-70eb-9ee7-cb0ed64cce29', 1799089080125, 'ops', '', '', '', '01a2e210-c702-70eb-9ee7-cb0ed64cce29', '
météo 天気
', false, false, 888953000, '{"id":"01a2e210-c702-70eb-9ee7-cb0ed64cce29","time_ms":1799089080125,"key":"ops","input":"Will it hail in Oslo?","input_truncated":false,"dry_run":false,"mode":"choice","reason":"model","model":"local-2","duration_ms":52.349,"selected":["Météo 天気"],"failed":[],"probabilities":{"Météo 天気":0.888953,"travel":0.037514,"billing":0.037086,"search":0.036447},"probability":0.888953,"origin":{"user":"tZCUan7_3qNq0nogQ1T4Pg","conversation":"","began_us":1799089080067479}}', '[]', 'tZCUan7_3qNq0nogQ1T4Pg', false);


--
-- Data for Name: router_erasure_state; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_erasure_state VALUES (1, 'f7613646-df43-47f7-ba43-2f275983a4106535612d-fc61-47ac-9992-bb935330db1f', 0, 0);


--
-- Data for Name: router_erasures; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: router_examples; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_examples VALUES ('0b0f7845-e274-c90f-9bdc-59d5ee52bb49', 'météo 天気', 1799089079959, 1799089094959, 0, '', '["Une question pour Météo 天気"]');
INSERT INTO public.router_examples VALUES ('e1697a5b-6190-84d3-c720-fca9e06fa918', 'writer', 1799089079961, 1799089094961, 0, '', '["Une question pour writer"]');
INSERT INTO public.router_examples VALUES ('30c9c180-d174-308f-5335-5d6d873ca671', 'travel', 1799089079967, 1799089094967, 0, '', '["Une question pour travel"]');
INSERT INTO public.router_examples VALUES ('abbcdba7-2b72-fb01-b33d-5e17be587b94', 'search', 1799089079977, 1799089094977, 0, '', '["Une question pour search"]');
INSERT INTO public.router_examples VALUES ('1677dfdd-495b-a73a-3008-d259bd0a4643', 'billing', 1799089080005, 1799089095005, 0, '', '["Une question pour billing"]');


--
-- Data for Name: router_exchanges; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_exchanges VALUES ('ops', 'chat-1', 1886481631198912129, 2, '{"turns":[{"role":"user","content":"Convert 12 dollars"},{"role":"assistant","content":"Which currency?","agent":"billing","teams":[]}]}');
INSERT INTO public.router_exchanges VALUES ('ops', 'waiting', 1886481631771731488, 2, '{"turns":[{"role":"user","content":"Convert my balance"},{"role":"assistant","content":"Which currency?","agent":"billing","teams":[]}]}');
INSERT INTO public.router_exchanges VALUES ('ops', 'completed', 1886481631835840592, 2, '{"turns":[{"role":"user","content":"Convert my balance"},{"role":"assistant","content":"Which currency?","agent":"billing","teams":[]}]}');
INSERT INTO public.router_exchanges VALUES ('ops', 'completed', 1886481631865013483, 2, '{"turns":[{"role":"user","content":"EUR"},{"role":"assistant","content":"Done","agent":"billing","teams":[]}]}');


--
-- Data for Name: router_formats; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_formats VALUES (1, 'format 1', '2027-01-04 18:57:59.226806+00', true, '\x32a20e44a81a6e8751c6845379709b01bd21598cda9f620f6e833e9bc5e75ac7a757d78fe079388f29582318520e88df', 3501353);
INSERT INTO public.router_formats VALUES (2, 'format 2', '2027-01-04 18:57:59.226806+00', true, '\x63ab30d570ac1d6ff1a6d8bbe6eb780feead82d3a1411be8ca1634ee4534ec106667f593b7f73c009e571b90a0da8797', 4415883);
INSERT INTO public.router_formats VALUES (3, 'format 3', '2027-01-04 18:57:59.226806+00', true, '\x6ccaecc0b17b6c00ee72bfff7f089813b0e4e936c50da314306052bb3e097cfe1c48205471ba7ba8ff4b11cc666ac8e0', 1245881);
INSERT INTO public.router_formats VALUES (4, 'format 4', '2027-01-04 18:57:59.226806+00', true, '\xe311a39415251bd203f7abcc31339bb398fd462a32e6c34251558c4a7064ff852fb52a01329e0b90908a04a8a15aeb67', 827830);
INSERT INTO public.router_formats VALUES (5, 'format 5', '2027-01-04 18:57:59.226806+00', true, '\x37849d8737d6cb599162b26d2e5603a17e7335d7a60b271ea57c43b837c20bb4fb1fb4084046b33840da5f785b7e689d', 9300942);
INSERT INTO public.router_formats VALUES (6, 'format 6', '2027-01-04 18:57:59.226806+00', true, '\x212956da7b7fef3256a9a4b6f0679f78731980d9f47abf6ebd05ccecf378ebebedc7a0e4f5a8ccb849beb5ca4ec9f0af', 932857);
INSERT INTO public.router_formats VALUES (7, 'format 7', '2027-01-04 18:57:59.226806+00', true, '\xa2e277212ea58185a84ccefa3b6337342ac2730e9c0a2418470c7a945e2847b2236bacc45da157215329a583411860d2', 2783447);


--
-- Data for Name: router_label_origins; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_label_origins VALUES ('3d2f42bc-531a-065e-d7c5-822572c0070a', 'tZCUan7_3qNq0nogQ1T4Pg');


--
-- Data for Name: router_label_vectors; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_label_vectors VALUES ('3d2f42bc-531a-065e-d7c5-822572c0070a', 'afdb6f1a0e45b715-da0e79933b9ed517-1', '\x636036bc0826df3d2f49cb3dea511cbd0894553d3d2618bb47709a3cf3be23bd3b9c8e3c61d90d3ccddd34bd16a9263c42a366bdfe7723bdb5eade3c1d798c3c4c123ebcf65451bd68d0e13a150ecd3c246dba3ce4804a3d8d700fbb913c963c41ebd43cff665b3dbb66f93ceb40b53da6f21e3d9cfc41bc2342373dd3a577bdf7259abb5612c7baa355833d038eb63d17db5b3dd9013cbd32b01b3c24d4253d93b6313d2d8c46bd776ddfbc0e1950bd2c9b713d8ff3c83d456f82bcabf9a2bcdb55b73b264cd83bc8ce8b3c2f5dccbd8408a53dd54554bd9d8607bd5b67a2bad3b08abc9c498fbb6d8cbc3dc10b273c62c89cbd474008bd5e4ac2bd335dce3c2e83eb3d036ea8bdb69ebabdc3c9843d44d6c2bc712b4abd3104c63da74eab3cbd334a3d1c9afbbb3e188abd0484703b00aaedbc34cebbbcc69748bd31c53a3d2043993bd081f6bc9c12cebdb0b6a9bb4b6e8c3c56a0a93c6e10963df1b6bc3c32f149bdc37cb03b4b8b80bdcbba80bd139c363cd934433d3ac3b7bd13320c3d68dec63caef870bdaeb36bbdcb76a93dca5119bdcf86953dcbb90ebd84a80cbdeaf4153c47e3e9bc0c685ebd2441953be6c3133dd81477bcc8b696bd92b3d2bd931c973d4c6c08bddff4003c92128b39874902bdca6c0bbd04ab6c3cba9601bcdc68153dae2b973ad5a1f23c7cace83dff149d3dd5ac733d87153abd88c0ef89ed2953bbec37febba2d0e8bc828a273d893a7c3d0db5c6bdac961cbdf88c6f3c11952abc7db1fa3ba93954bd4c295ebda3aa34b9baf91abd15f17bbcbd2a23bc2d0a713dc0c2f2bcef857fbdf268333d5a404fbd178399bdbadde6bcb6cd37bc669f683c127798bd15370b3c61c6a1bc35f3093dd6851f3c11c79b3cfed8943c4c6aa4bcd6939abb9999773d67305f3d3bce8ebd2f4f753b99dcd2bcdccfb4bca7b5283d5c2bdebde32ecabd4ed0003daf7d753d833c013d1c45c43c8e7b52bdf3f81a3dd20e03be5648823d1ab4663dfe6b8abdfc79ad3d2dc6e83cca57313d781ad73c6df446bdfeb38e3d47a6cfba6ff676bbd27858bcd4d4afbc980d553d4fb8903d9d02a4bb144a5f3dec4f9a3c820bd0bcb0d1733c7f3ac43dc70cfcbb4fdaa63c02d1073dc10149bd5c8b493c2f109cbc47b0313b2669b33d613ed13dbddb0cbd6b95a1bc1ff481bc7c7de0ba846be23df8f18ebc3e35c33d719dd8bda344e9bc709632bdf55ba33c05e24cbdfd68053d755a7ebd1386d2bddf8d46092d829f3d028272bc008930bdbb4f98bc39db19bd93c9c23d4697073d5103dd3d83bfaebd9e4a7b3dfdcbd63b0ef4b5bc61e3b03c8b1f243d1869d03d3395f63bbba8af3d73ab943d3504b83bc4c5d8ba734980bd929478bd026055bd3e48193d6a5bbdbbf0373dbb6192343dade3133dd40f80bd8a436dbdf15415bdc0aa5bbc005985bd3a0b2b3d1d9e30bc54acbd3da89d703cb21fa0bdb8a889bcb21eebbc235714bd939c8cbd40b179bb9bf89d3dd46d75bc9531a0bd9b1b023dd720273ed087193cd18fd7bc1f6e803be9f1d13ce96ccfbc0002663dc1fb013dbd44e03c67390bbc2c4907bcbc73a8bde5eb31bde23d3a3c07fa5ebdc0b6573c4842cabc1da2fc3cb59f82bddf4e55bd20c3803d80a79e3d0bb5743da9d44e3d710ec6bb54fbd5bcf808aabb568238bd4ca78bbcffc1f23da881273d50b6b03c0d3bc2bd61bfb3bda257403da3639fbddf2912bc5a665b3db7f06fbd509b813d407ab6bd94da88bc99ac113d2a9880bc80a48a3dc0efcebc621590bc9aa2d3bdbdd365b2f442723cfb64dd3c6bac12bd5a7ecbbbb89a173d7160aabca5dc693d703287bd96ffb5bdbb0eec3c4e2e1abd228b283ccd5f43bca0aca8bbc6eb8c3c6df34b3c3b5f9f3b5d363f3cd234a1bd1d9507bdcb2a41bdcee79b3d11061ebdf7e3cdbbd6aa1fbd82fc0e3cf7d3f03b4327ffbb656f813d26ba7b3c5fc7c43b81151f3d7c9d14bd8faaa2bc5785623de18297bc9ea3b9bd1a972f3bb0991ebb02a9dcbd902c58bcef239e3d0454573c6a590d3c8312b7bdd0bb80bc68c699bc108880bdfba37f3cbb03a43c40668dbcefc9a33d4b9ce23bd178a43d82a4413d3c03313da8c156bd433debbdcfdd30bd2f17cf3be8fc503d71ffe3bdee34883cae7f323d71480c6b7e1c9368fc90888c4507949ba9b79a7481900d99b0f17e87acda53e7504a289e829713780a97d06755873b7cf5a9ac7bf23fd0eabca318840d5fc19aa1b79e21be90444920d37f97292a07f2504a5e8e48ed1359035fd4566b0446eea4e92fbbbb858b6f1c907c944ccbd59727378cf00ed148b9bbf157e359ae9ba7f4428e9fcb0621180b97e52249868f4e318c8c7b7ebdc2ea3c9b98a50d8e919bb1b79eb12d90001990d15ee7081ac7b6504a4e9e40171358131762e42d0549e2606b8cb9debed0e9dc2a84d6c69741931fb41c14bb9bab5171696f9e291ac5b6281a0e0d2bb393d219fd7624fa4475cb71288c397a15536efea398840d1f9192b1b79e308990c99930c06687291a5ffe504a5e9e883713581bde72206fc543da');
INSERT INTO public.router_label_vectors VALUES ('133819f8-0a03-990c-9dee-3069b918032e', 'afdb6f1a0e45b715-da0e79933b9ed517-1', '\xed9ad7bc36d5ec3d59766c3c1f6800bca5b66f3dc35429bdbe86993c1def463bef70da3c783edfbcce70073d264fbcbd1ad79bbcedc5af3c9418053d50c889bd125c5bbb432df6bca005923dcb3553bc4dbd18bd0fb65f3db673a33c87fee73cbfc11c3daa2133bcf4112a3df59318bd2187b5bcf415b4bd7fa0203d9637c23da427be39b82d8ebcf03c23bd00a2a23d9be4513dff7f9dbc169fac3c1aee9c3c87c49cbd158b95bde4a9d13bd9934cbd44f0cf3cf9a2e43c8b80d93c8871143df3abd6bcdfa91b3d3fe929bdce53d2bc81649bbd331c843d5a420f3db1b35f3dcc00283d92aa6b3ca4b9213d4c1634bd0cc380bda06a1fbcf29c9bbdddf9483d9de45c3db9608bbd2a13ac3b8406b43cc070fcbd480d033eba050e3d72ab9fbcdda85f3b048d103c2ea34c3bc4d1893c17e1e7bc1fa4ebbc0363b13d12c046bdb68bffbc5568d2bdd19f38bd4d6ea83c900986bce34e23bd5936c33ccd4cf4bce66e1eb5f4c0d63c2627f8bc0f5c42bcc4f3283df3e110bdc7423ebddb34193cc8b20abd18a68f3d0f25633d0dc7d03d4f24adbb7023853d1861f13c2713c53c724da5bd8500a03b5dbd9dbb388f71bcfcbd013da886993c2fecdb3caf49a33ce0c009bd80958dbd9e43ac3dfb20433d316ff73d914b973c500faa3df48045bce4accd3cf0e1843c497c46bd950427bd1999a0bc9b9384bdaa96863d11f55489a0cd693a7130adbc111b143dce33ba3b44c21ebd82fe1d3d7134ecbcb1c28f3d028e37bda0d55bbd569780bb9ea6943bc681d33c06bb463d5b2bf93c344be4bd0bf96a3dfd33873b0b2f3f3b9a0f45bd20ba233d4345a6bd503e8abcd763793cde63bc3c5b1113bc0265863dddbfa6bd8758b8bc3063d23c8eb5e53cd29cf33c343a16bdf3afe7bbfeb8d03c47940d3c27c3123df5ec593df2bb26bceb39febc43c371bc1163d7bb6b6f503d5c2205bdee63fabc37d52a3dbf4df13db8add13c7bcede3dfa3ea43da1a109bd927eccbdcabe5c3b5194a0bcd4c5b23dc5468a3d2f3b07bde5875d3cc41cb2bd86077abb9907c73dac3e4d3dceeb53bd70d231bde4fc9d3d0a28d33cb4a5973be5fda1bd23a5093d8a29bcbdbd4ee8bd9433263da105d1bcfc1ba53b4deed8bb7480bc3da3f501bdfe93e93be3890fbd3a5bd5bc90f3d1bdf1724fbc0547543b8b539abc6f955cb9b223793d9307673d00df91bc564327bbf61fbf3cbcd82c3d973099bd8d5c743dc0062fbb96a9c3bd88223608d88529bd2d0188bdfafeb4bd5a04d93d32de8a3c32289dbc460025bd998c843dd765ebbcfd205bbd6bddb4bd0a3ce8bc73458e3d51d8303de43eb13ce4c6183d279a89bcf667ebbc5a3eebbdb9a31a3de9b8ccbd2e3edd3d556e5b3d5d1f0ebd28c5ee3bbe8e1b3dcac6cf3d745423bdc12180bd184e983d6978bebda53bbfbd31f5d6bc0732e23c01abb4bce9c2ba3da253743d1ae205bdb1d122bc7600383dfdbf343b61c49c3d366613bc7c5cb33d361fcc3cd7254ebc230298bda7a0273d0ec3bbbcefbafd3c5ce8e3bc91b3bebccc40ac3ce719ddbd241be1bb05de9abc89da97bc88848fbda765c8bcc5d907baa416ba3df209863c6c6fac3b6b423b3c6b31093da1f0c2bdb77e88bdd9ce5bbbde5503bdcfb0443c68c4513d726d9fbcddbbc1bdc59ea63ba9038abc09b317bc02d92f3d06b03d3be34219bd4fa9e73d791767bd0ee92a3dbd3c98bd0d5cec3986cd91bc575fe9bc521658bd93f28bbdf7e9753dd36556bdcca757bd1386bd3cdb973e3d0b36483d25f4043b2d8183b217f0943c09ed84bdfa8a0bbd9c861a3bac173c3d1328e43c4ab95a3c300b0bbe6fe905bc380cb13d8d7dcabd6dcab33cdea17d3cadeffb3b6cfc433d75d0c5bc3989c93dd0ca563dd2c43bbdf75970bd4aa1e23d2887adbb038f21bd61aa40bd0325f53cb0783e3dbc2f593ccd09593c814fd8bce22d473c2df248bda00dcb3d71453bbd0a1fb3bdce6e1cbdf396c7bcf1bc23bd1dbd753d788418bbbb3bbe3d209ab33b3a7f04bba64062bcd4a7453c5afd5d3b0b5a1dbcd5451dbcb21155bd66afa1bc67424a3c9c2fc0bd2c92b9bdb5018d3d6c352e3d474d473d44f1943c4c6018bb5b0ccb3bc41863bde5c236bb8747723d8b5cdf3dabe21ebb1fc33ebde4e5bcdb711646de482e49252b186697ccc3e35f654ff484ee54c71b27361da998543bc33edab95b0d4f180d7d8c4494a1462f5a6b37a44bc23b1e2fc99122a648cf2766af8d1eb564140f194d5670c9965a4d863e2bfd59dd4f1a1745c85588a1ef2f9dabbde64b432b3e5fd812b3b609e2b7aceee1186564168c31c80e39619e485996ad4859799ecec227f1ea5b5ae94103b982a52a639bbf7ae57f621a375a8b35adbf2a0ee7f41b5d12686a10e1ce542d9618467dd5de0e368fc8c9dafee4572739b067e468873aef76d81b6ab58ccf473fa4e82efde4960531687f58c8b45049956968c991a40b9205c588deaea3470615ab65a669db372f6bc88246260ec72b704389262f6cd49fb1c227d6a18c42c41e9fc9f08c4d2bdca7d7c8760c');


--
-- Data for Name: router_label_versions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_label_versions VALUES (1, 4, 0);


--
-- Data for Name: router_labels; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_labels VALUES ('3d2f42bc-531a-065e-d7c5-822572c0070a', '', '', 'model', '
météo 天気
', 1799089080135, 2, '{"input":"Will it hail in Oslo?","teach":true,"novelty":0.11104703,"doubt":0.11104703,"is_multi_select":false}');
INSERT INTO public.router_labels VALUES ('133819f8-0a03-990c-9dee-3069b918032e', '', '', 'feedback', '
travel
billing
', 1799089080132, 3, '{"input":{"subject":"Mon séjour"},"teach":true,"novelty":0.0,"doubt":0.0,"is_multi_select":false}');
INSERT INTO public.router_labels VALUES ('3a519fe6-383d-c378-f4ef-c7734ced05b0', '', '', 'feedback', '
', 1799089080186, 4, '{"input":"Sing a song","teach":false,"novelty":0.0,"doubt":0.0,"is_multi_select":false}');


--
-- Data for Name: router_learning; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_learning VALUES ('', '{"fingerprint":11246324704318521589,"servers":912589757505950543,"agents":{"search":{"description":878405862390661862,"since_ms":1799089080133,"left_ms":null},"travel":{"description":15487496042783038245,"since_ms":1799089080133,"left_ms":null},"météo 天気":{"description":10426496259574752231,"since_ms":1799089080133,"left_ms":null},"billing":{"description":4463901229289782187,"since_ms":1799089080133,"left_ms":null}},"measurements":[{"kind":{"selection":10325038362084123508,"has_history":false,"is_repeat":false},"agreement":{"bands":[{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":1.0,"compared":1.0,"agreed":1.0,"squares":1.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0},{"decisions":0.0,"compared":0.0,"agreed":0.0,"squares":0.0}],"threshold":null}}],"trial_decisions":0,"history":[{"time_ms":1799089080133,"decisions":1,"local":0,"agreement":1.0}],"templates":[{"wording":170141183460507917357914980645567726720,"answer":3999586761668934864,"requests":1}]}');


--
-- Data for Name: router_registry; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_registry VALUES (1, 5);


--
-- Data for Name: router_runs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_runs VALUES ('501fb709-70a6-4b44-a025-8ea16d93a951', '\x35303166623730392d373061362d346234342d613032352d386561313664393361393531', '\x', 'ops', 'waiting', '', 1799175480643, NULL, '\x7b22726571756573745f6964223a2230316132653231302d633930372d373230312d386532362d633866336331666536343235222c22616e73776572223a5b5d2c226d657373616765223a5b7b2274657874223a2257686963682063757272656e63793f227d5d2c226d65746164617461223a7b22737461747573223a22696e7075745f7265717569726564222c226167656e7473223a5b2262696c6c696e67225d2c226964223a2230316132653231302d633930372d373230312d386532362d633866336331666536343235227d2c2261736b6564223a7b226167656e7473223a5b2262696c6c696e67225d2c2274696d655f6d73223a313739393038393038303634337d7d', 'input-required');
INSERT INTO public.router_runs VALUES ('66824e8e-1d0b-446a-ae0e-04f5fb6c8005', '\x36363832346538652d316430622d343436612d616530652d303466356662366338303035', '\x', 'ops', 'completed', '', 1799175480722, NULL, '\x7b22726571756573745f6964223a2230316132653231302d633936302d373033362d623931392d643936373061396432653664222c22616e73776572223a5b7b2274657874223a22446f6e65227d5d2c226d657373616765223a5b5d2c226d65746164617461223a7b22737461747573223a226f6b222c226167656e7473223a5b2262696c6c696e67225d2c226964223a2230316132653231302d633936302d373033362d623931392d643936373061396432653664227d2c2261736b6564223a6e756c6c7d', 'completed');


--
-- Data for Name: router_vectors; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x3c26a8122d381bdc60c38f71545ca1179391269dad64a1ed8c1028ca8b7db2e4', '\x716766bd7ca53b3da86bfe3d2a40993df5ac8bbc010bb4bc86555b3d756379bcae864fbcab1a77bc1c1188bd8e62e6bd446421bd8b624cbdbd6fab3c6b652ebde35098bd7006b8bcaeed37bc457952bc8a279bbb97e7693d4f41cabd62461e3dbd13363d934c2f3cc32e9fbd4b2bdc3c821a0c3dcdd30d3dfb67a0bb0d37d03d7a72253cd2bb463daee8b63b5132723da9ee1b3d498391bdb9e188bdf66bb03d8028823ce18baa3cc477a03d4b32e9bc6cbc003b73f7183d2aa62ebc38295a3cb02a8b3df6015f3b14cdbfbd30b8c2bc5c21acbc52e765bc2c7be83c0095fd3def88083ae9f232bdc8dee43ca56cfdbcf838a7bd407d923dd48c85bdf7e3d73bb07b083e0a84973c67a38dbd9638163d1129a73d21af53bcd5ca14bdaf84ad3d980003bca1cad1bdaadf93bdb16615bdedec023dcbc903bd5f8fad3cb516edbd47c3263df0643bbd8a10c63c9aa988bc575ae83c83350b3d5f70ac3c6f7a493cf19d8b3dd67385bd723de2bcec070ebd7afc06bdd4199c3bccdda8bdd174dd3d7f4b683d000920bd26c0b1bd676fa03d1c1f8d3dd7c510bd4b8325bd8605983d33bdc639cb96a8bd6e96f3bb357721bda3ff0bbd83be033d91339ebc4c6b3dbd9b739a3c2a0b1ebdad7d43bcdd292e3dd19d96bd9ce2d9ba026f2ebd97ebbcbcef3733bde62d3c3cde747ebb2726b33c8856193d7917473d23b9d53dad0e7789cf5fb23de2ce4a3b4d28883bd0dfe93c7ca80b3d5c42b7bc9d6cecbc4b53bcbc80a6f6bc4802f1b981f8f5bc9588773d5fd1cebd7832943c5cc4583c8676d1bc64ce9f3d7c85f7bc74e902bccb50a93d622b9fbd79f2a83b9838dbbc5bc067bd2adf7abdd5f985bcec5e363d1d26a93c795cdfbc1d99653dea41f53c4a450a3c698ea13cc8f4513d0bde0abdb00192bc1202f1bd4e7b2a3d1943943c72221f3d6103663dab691ebd5a6a76bdc41767bdc6c0343db9025b3dcba07d3c31dc3dbd33ef8e3d5840a6bc97126dbd149e1e3dc38a27bd047013bdd9d80d3de788e93b78683e3de0f986bd460da9bc1212343c06faa1bdf9a8aabc15a1a13de4bb91bdc86aa93c7c1812bbcc007c3b0ab0473d8633bcbbd59c32bd1863db3cc423c13a0169df3d783f863d3fda2c3dfba8e63c6467cb3d6d66cf3c122b3bbc82fc8c3d301084bd71e5073dc641253d58ddf43c0b12603a9545e2bc20049d3d6bb25e3de5939fbc9485d83c2d3dd4bd89a7e9bcf478ad3de279f3bc9111babdfdd62e08ee36dabc86750a3d742f57bdc6e6f6bcae5a50bde3074fbce87599bde4df2a3d3f698f397f141e3de29452bdc25969bd9195c43c089de4bd9e79bcbcc3368b3ca8ffb13d7cb74d3c3bff8bbd6806d13c02908b3c0208c7bdfbe2a7bdf67b783de6b055bd55ad18bd46642d3eabead03c0bfba4bdcf230cbd4f5988bd7dc8e2bc81aea7bc3747d73d1a0cb5bd9e5a633dac10643de28186bd4df537bdbddf13bd70efd3bc9e9a923cde03c93d08057fbd68ff8abb52cdebbc3b5d83bd474d7c3d456bc2bcc6e296bc130e233d4db68cbdc24a11bd22c36b3a9a8a693c4c19a33d5333fabcd30d58bd99a20a3daea7d83b98406e3c057f2abd632610bd64d4a53ccd31ee3a71b975bd1877143ccaf1463bccdc943c3f15a63d35ee133d3f0fe9bac8f9f1bc2749c03c0aaa96bc0c43da3c5c6b21bd855e5b3d388a423cde335abd330a7ebd033660bcd482b136f0ae053d5baf2e3cb783a03bb136b83d4444dcbc794ab03d6bfa6a3d6911dcbcfbbfa23dcc1564bd80bc10bdaa0230bcaf6274b253e3653d30f481bcb10b4dbd6db7a03bcceb5bbdc0af11bd9fc2863d6eea11bd9ad28e3c5d51653c75dd3a3dfed5c83cbe3335bd4872533dbec5533c76b31dbd627e8e390bf33b3de91d19bd8e70dbbbbb85cc3cb95e173db61b213cbf0265bdf202693d8815713c97041abd16eee93d244c483c5b9c4c3d53c105bd365ac4bc06a830bd107602bd8cfd56bd728c87bdb341233c80715fba437070bdcc7ef4bb7b82cd3d4da2563bb41c9ebcc86c613dab12073ca5e789bd4fd9ae3d9a85d9bbaa64ad3c5464e03de49d95bc428649bb833a913d24fbe83b9d95353db44694bcc144b9bc2ae312b75395053c4df12e3ce685a7bb542a7b3b79fd3bbe1b8b523de48bfcff9fb404222b9336dd81ee120db7b1adf51ea25498a388eb64c88cfc2fd89637872801ec58ddfeb149119f55e6a4df62f1df09427aff54a68dcb8f088996901ec534f444ac20d94941487bfd7dd01f56b731eb48d10ccabe2050debed204c3ec480dc5d2765710ae9995bb0add9b9886576fb137b7749949918c33abdb90df9a36380d215c68cbf340dcd6f69317c76cfb4f51aa764e100ec9b5b400edc2968405161114c760d9c549483fff4b929b562f3d292149ec5abb48d36eb49225c36f59d72d00765e14808b0dbb8adba2d38e43379414f820d148c50d7bfdb0d23e453eb02761d829cf9a05dc4c7682a4f5adf9dd050a797ea4a099c9b78e9bb67b8ec736f2f288310961d55963cb92f452659c0ba66958755ed98dfc0db682e4cb8959862400397fa7219f81ac2cd992958cd775d090c83081cb614c5bfff3d677549e17f7675891de920c95ca36b2ad81f5dddd4180327ea2008b852f0ad982938d57379450d820d588511873fd14da3a540e2027e15831ef9b209c4eb6b6');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xb97c50db7b6fe66f9ef69bed7e5d24c93cf3fdc672230491ce190e1b7ec546a8', '\x01120abdd941ea3ce2a0f93d82b5293d6452183d5b6477bd271fe83cf4e698bd08100cbdd694ec3c0a6d89bd4b1a6c3b58c0873cecde833d71fd0bbd5b09283d8ef1a0bd4de9b6bccede92bdbac3463d07b184bd3ec9fe3caa7382bd70cb35bcf77ec9bca958f4ba7d294abc950baabcb3abe8bc0aa8a5bccdae87bcf65a9fbcbc77f6bc63114fbdc6f8533d872b47bd165b993d90342cbda02a913d38fae03c0ec352bcb0b441bd97b976bd192de9bcfbd5873d9a0a2e3dd5ef893c581e873c937e8f3d1778ae3c753a90bb82daaabc0c1f173d1e7147bd000d0ebd7d1da63db2e2443d065db7bb04942d3dd45e8d3dfe2ea4bce0172dbc39590dbebf90033ea3a23c3eb29c823c9cbba2bd229d6c3d1e9dc43c0016bebc288c0ebd5c1db03d8a53e93ddfe9b9bd53e170bdad14243cff57cb3c34be453c5dd3683a3cb6883c4d8b10bdcc7c60bd1da5513db735b33b4eccc0bd99b0563d4f323f3d912ddc3d7306a3bb42a4babca1625cbc6e1fecbd60c697bd7273803d7f4ac6bdef69533d6e57003c6c76dfbdf4329bbd283e833d209ac53cb7c1493d1b834a3cabac6bbd411bcb3df78601bd9fba7abc552bde3c83e232bc3c0085bdc14c85bd9c300f3cb708933d9f1b8a3ccd8b41bc5e67ba3cf8273a3c7e881d3d0d5078bd0b0752bdb966493a6f98efb9e689f73c1ec22f3d92f0c93df4786c3da49326bc5d38188aa07d753d27bcb3bd4fb34a3c645ddd3ce4e9b03de3b485bd50c4343dbd937cbdd3e144bde1dca0bdcf1334bc5fd16cbd0523a9bca0d7b43b535b90bc87b51c3d5c0bd93cfcc04bbc99b4f9bcf13a3c3b1a3feabcb02acebc7f2f72bd47818fbd96825fbc6bada6bc7fa15d3d37fb11bc5229453d3204cd3ca4d3dabc3843013d6156803d6bed733ddbcfca3db520c33c2e4d133b4833a83c8567aaba427b24bd637add3d0a50ecbc5917abbc54fb8bbd29fd5f3d51fec9bd6633aa3d0778babc44efaebcc28aa1bdd58b253c5b32863d6edf8abdeba65b3daa911e3c8d66243d490c983db04683bd87ff813d1f6fbebb2c19bcbc91b7b93b79de11bc11e9abbd69552f3c82f0cc3a1723193dcb89483d0cb2bc3c544ad4bc08b62e3d2c95b83cb095353ca40a453dae6f1a3d8531813df2aad23c562e23bd008f693dc3fcbd3d5ae946bc0d868d3db13ecabaefef14bd1bcb203db59369bb56c0893d79c6f33c86527e3b3319d7bc2da0a4bbceaca23ab74a243deb9ababc4a39e7bcb22f9b093e848f3d397cf4bcdbdf8ebd5a342c3c0b5f8a3bb95a07bddf030cbc1166843d72517b3c219c8a3d0ff3633cc67f433d8369253c47eba5bc83b5bd3dc78263bdcd444c3d962123bb0b803e3ceb7539bda7a9e9bd46f561bdc3e7c1bca0f8123dd1852ebd49ce973c7fb4c93d3756af3dc962babdfa48f0bbf3cbd6bcdc0364bd5b2532bd8677d03d2cc0be3c5260153d1bc57a3da05c7ebd80ce833c65399bbb4136a8bd02ad57bdf67b223d3e096cbc76ebdd3cec1205ba5c3ab03cbc5ddd3c7409943d54d1833b5296463bb2a56a3c45d39d3cca96793d0ccec63dc4a146bdeee1adba6bdf78bd19490dbed777493db08c14bdf037bb3ab847303d8b0f8bbc3374733c6a576fbd11ce77bdd1d9e13c21ce913d3e45fb3c9e878f3d434556bdf17de0bd918ca1bc3d522d3d784b0d3da67cb83dd7241e3d1d3615bd17628abcb0aa41bd053d363dd111b0bc11704dbd5e55093d8f4ef5bd8fe18e3def25c3bc00de0dbcadd9933da55b01bd523c693db3969cbc1bf5b5bcf81879bdef445bb222f41fbdf050063dfa69f6bcf3dcd83cc87c38bbd0cb68bd7aa5323c8f3e7ebd1f2768bcf6c9703c8ce9233d3f5845bd691e603caaa83c3db8a54b3b2ce8ffbc7ff2cf3c24b9d4bd5c886fbd0f1324bd80232a3d4f1757bdfd355ebd1dfe083d2b66b43dd26dd4398737473b22c9f23c333605bd748d133e012993bb57b11abb98d1b1bd292720bd4c6e9fbce6c9cabd1890263c1f1de53bd30140bce324273c21f7fc3ce45e0cbd48fb04bd86f35cbc3e73193d1c5db0bcc736debb448d8ebbf5d258bdf5c6b2bcb68f3fbd05542a3c5766293da00aa53dc3e0b93d5bb2e5bc32d5b1bca8182abd0695ce3c7d4e07bd6eac53bc786062bd1fae4abd41aece3bb1cb1c6b241c1760fcdc998c85239cd9b817ca74ad80051a32a1fa81adda7f7b58ca399e16fe1378281ed207958b7d74f1a90dabc1644cfa1cf8b08e85378b99a1b78aef3f1024aa14c3fa810b6b3bbf50ca3c0a96af0b79230f9c06a608cc6af1e18ba90015cd6a7ad588900db58dd1e6378afebfd02bba37a3f3d7fb67c3bafc5a2c1a9286296a613eed29cf99860ab1c19e2bcc1555305d9ca10ee4359fdd20d58bf42ce8a1aaf085fa9984efbb7354631c9f12fe057aa00e8b0df5896ed0b58ccf2b33504d7abe84d10f24b78e85be97e2ec6d800d9a70e02a08396b7b3f7049f88ebfbe07da093e2a08be854558');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x48c5376a72875e1c84abe131a827c0c424906dfb723284de21a05e311587a5dc', '\xddd83d3ce69f513c845ed6bbab93f03d75e36ebd6b5084bd9eb92b3dad9e41bd97cdb8bdbce3cdbc1bf05d3c579beebdc0abe13c4666823c9e2614bd876f01be12d7cf3dc01b9a3b3868443c89d07abc91130e3decd0c9bcac7ccabc8484953b858aa33d5066a93b1a38853b07f1803d3e6d61bd5f5fd53c2dcd743c6e293d3d5b27fa3cd729bcbc06e30f3c053b823ca98b843c2cc9fbbd5e0d8d3d13f2f13c6f4f3bbcbe199abcdebd853df9a9173d7923083d4272653cdb2888bc97f5a63cf4bb5c3dd0db2abc122caa3c68d5903d2386123dd3a2023d241ae4bd708b8c3de3c3bdbc5dc2b0bd2d74883dbf68b4bbe707c03b5c8fbb3d7fcfabbda7e8423d30f5193d147594bdb46ea1bdfcbc40bcf7d124bad826afbdce55193d75c1d43cee92ea3c7203a0bdf0b2d5bb7f223cbdd302343d2ab8cebd7d3a7abdd9fd7dbd7e9fb33de44b82bdbe521e3d82ac403d59171e3c544fe63cbafbf93d6c6e653d96f8e33c75e0333c0eaf82bb10c18d3d836a9dbda0a6d9bb00e2783d0095933d08c888bc70ca643deb8977bdf53d153c54308bbb81f8f7bc234621bd0f87973d062de43cc2142d3d2478a63d521b8ebc762e3abd594257bc597d94bd347f4dbd749cba3be8aab4bd8607013d46521bbd5cf75d3c33d0963c88ab66bdfdfa77bb022460bd96ffb1bb0808d7bc4ac48e3d0ed3aabd27ffddbcdfe54fbc9827e389117034bd5ac8b93c8c8700bdbe99863a4b6aa23d24e6a6bde13b21bd753637bccbc7c0bc1ae62a3d3d5c3dbc43403fbde8526cbdf4070a3d4199b23db750b1bca4134c3d2f12423d875d97bd1a1b133ceb03ecbd1376553d1418263d417cd5bb06db493cd7e3763d49d7863c9b8afe3a241529bc50fb383cdddc5abc25ca1fbdb296b83cbdc8143d3071243dec65e33c3f1c27bdf5f0383cebb16cbd12160c3efaf815bdea74463d83e6983d6729bf3c765b3c3d5efc9e3de4a704ba4fba3a3b403ac23c80571ebdf9e74e3c56e3683c603384bc8f200bbc29079a3d0083503d38b12a3dd60cc63cad8a423d5f41603d189d65bd68ecc33df33cecbb4a9812bd09b338b90579993d864174bd4b5db23c488a063ba1a54ebc53960cbd2200a83cff8a10bd976812bd7706743bd93bab3d37cb433ddad8a4bd49e5a4bc6c0fd2bbfab886bdc84a96bc48d1243c353b11bc0179363d3ecd88bdc4fd0fbd901c753d0896ff3b6a6f533b1920953c6ab6b9bd9a599a3cbf40c6bc9c0838bddc949b09989c9c3c82138039568cfc3bfb54163d3eacc2bdd28e9e3a04f0b5bd30bfcc3da8ed093cfa46703d54d90fbd260f66bd90a3443ddad3b7bdffdd473decbab73c6637933d94e8a03d4ff77dbd0782fb3c3927fabc8a27a13a249849bd3cea083bb2a9f7bdab4efd3c839098bc24d3a8bd836415bd57436cbdc847c7bc1e6316bd87c5a3bd491a1c3d7d2c0c3d67beb53db2d2b43d14e13bbcfe98273d80545ebc87ab923c5771153cfd82433dc739fd3de09e9c3ce56f893c707a793a8393a63b6b4536bce763853d257cbcbaa475ffbdcbbc35bd7b78883b1419623bc9affabdbc29313d10da893d0ee9abbd6013c0bd826b973d96092fbcdd719fbcbfd2cf3db8862dbc8778ec3bf9f6c7bdcfd73b3d3eae553a6c1e343d552a163d0e3a13bd515efabd9e79eb3c16e057bcf063a93bdedec43d0f4b2abc1d61bc3d2cf52b3da4b2a3bd936b4cbc118a93bd830a9dbc0fb8313da66174bda3c9853d4e8588bd4548a53dff40963a86030ebca199303da849003dd27fcbbdb5c61cbd043e62b2791a78bc22da2f3c4a40153c5b2b3d3db3a69d3c06cb45bb84dabe3c15a5a2bc00609c3c96b0243d90a7843b508dcc3d6f57583dd110dcbc84bec8bb6c4e2fbbe876a83c684e623b0c44b13cd83ae2bc94cd443d6045923d8f2a7f3c0ea79dbbe141cf3c75af35bd3d83c33cc036773dd39ee0ba966e983c3e9d1c3a9f384dbdc36495bd2925d8bd0fe1ab3b440d653cf89dac3c9390363dd6a4c63c6c0416bea35fa3bc0793d7bcc00305bc466643bcda7a85bcae9707bdfe6e13bc29862bbc8a8eb03b27281bbd707bbabc226a283c0873663d4456083d1c8712bdfcdfa0bd2e71e3bb94bd9a3d8e041f3dcbfed93be1ce81bcbe9963bc6760f8bdc3ed273d2dddad8b958b28d37624f4c1d3b30889be87ec65cc55d6d903c5c8f148699940d00a4b54c966fe7e5d3e011eb4ee7a7e2c7d346994c56e9a72aff841d3b2a8a3f60abdb764d777db697563f5ed211d2fbc5aafdb4b64fc5e6dfc430658af9e6c2d9d3d9bf5880c9274a5f0c957bfa88bf4af6ee572d6465900d54bd5c969b959d04a4b56c946fe3e790c501cb46ef05eadbd3dbbf7ec0cf21020f04b97bf888af5b37ee97ec6664840d04b912d2939d9d84a5b4ec9e6bf7b618c081eb2eed87a2d952d3af7a92ed215a9e06137be809af4b77ff97dc6231940d9cae5401b7994984a7f5ecd60387ab11d013e3c0fd9b03dbdfba3f3fc2471113c2457b38f1812f7b77cf1fde6072042dccb31a11950ddb88f5bd78b4e7d3be08aae36b2acb91835b57d9bf3fb2c7236a8e04bb7bf8803b6937cf1fa87461860d0cb95a939385dd80a5b16cd62ff7af99e0e1ab6eed3db');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xb93006774cbdd4b299389a03ac3d88c3a76b460d538795bc12718011a909fba5', '\xaa16cdbcb8c463bc05fbfa3c18dcdc3dd95387bde75c0b3da7c3ba3d1eacacbc98324c3d97c32e3d5ed7e3bc0bdd1d3dd7e05dbc8948a1bcdb401ebd7505ba3c27b034bcf96053bdb33ca8bc91f059bd06c981bdbd4c943dc4aff6bc2cb4283c91018a3dd5db8b3b391191bc1fb5ecbc23102cbde2016abd45c4b0bd83f5b63b87ed933cabc8b7bb340c143d5c65c13c96b2cb3c4a8eaa3d8805f93a8288b5bd2590a5bb41c15cbd2a7ad33a3a71af3cbe147f3c580c88bdeddae7bc6c3b3dbc349d97bdf8e81a3d15ff7abd51675bbc21b714bd3a3f5dbd99320a3db75f49bd3c9f34bd69eaae3d09f6e6bba1cf46bd4ac8523d8d70573ccb0c70bd37bca23c7154c73d9ff21a3ccb8813bd70539c3d3a01cdbd84fae9bc5a9de33c18711b3d8d1cf03be8a31e3c0bd2863d84a7e3bd67ecac3c5c8465bdca60a83d0d4a4bbc1b4b683db7571fbb08389dbdd783853d3673b13b935230bc6f76043c094fa03d03625ebb7d96b33c34c8043c0d282abdfbd06c3da1f97d3b80f70dbeb898c1bb3672e0bc7bc8dc3ba2ac8ebda9735c3ed794ba3a6d750d3dfb19d03cc6af093d3a4a9c3d377f5ebd099e4bbbea38dd3b4beed4bd36e237bcaeb7e739ebe3583d2ba575bd33e9803d32f7e93dc6a9ae3cd25308bd30afc83ba026cf3a591a713dfede01bd0b91993d924bc9bdbc9b0d3d5aaac1bd6dccb9bdddac373da6fc9e89f045883d1b131c3d2b2cc13cc9d4813d6167b43c3005fa3ceb55cd3c1b13ff3baf400bbd406c90bd9f3c653bd52015bd63c865bcb75ae83d1a36e43b2b721d3d7b56bfbc22506e3c606256bcfb664dbc7858f73b1ea6893d3dfbddbc7338133c5e5bbcbd8087093c157bedbcd65fafbd551c9dbc96a5b53cc6ac63bdc8521c3d731884bb71ac33bd40ff59bd08fdc2bd95dd88b9b73aa9bd9325453d6b5a2f3dfdbe9cbd82c7543c1d4d483befd4b4bdb7622e3ce324c13d2927ff3cb11a463d96441c3d4539b33dfae1b6bc4547e03b1514393d79e4e1bad376bb3d6c97eabc084ecb3cbdff7abd44f15e3d2629babbeb77983d3b19253e61bf21bd1b6c743df29b86bc7091e7bbed8ec0ba3de444bd4269433d758ccdbc45ad25bdc388b1bcb11387bcf125473d839e43bdd917be3cc2f4c0bb7d93bbbc49f195bdbcc1163de23679bca78e1e3d710a30bd24ab53bda0f2c7bce46633bc8ac779bd7bb2e0bc8db9003df8c38f3d1aeeafbc4baf31bd5028623d9594fbbc94544bbde6d48b094ee479bdd3ee26bd962c38bda7f01a3d80bd3fbdaf8a83bd53ee9dbca414193b4ab97c3cbe1b383d2e1aa9bdcc0250bdcb71433d029a453d2b38353b174371bd8964263c8f6d89bd832172bdb597fbbcef8ccabc296704ba2aef2cbc75bb3cbc3a46b33dbd8ea53cfab9ee3c10ae8f3dcd78d3bdd09b99bdb517713c4577fb3bd7a0363d0e02b4bc9df8f0bc03dca93d36ede33b48acc13c9269c6bc29c78d3c6264ab3d096f46bd72b20d3dae77b53dcefffebcb56c173d18c009bdd45bb7bcc5ff8a3d44f4083d1fb760bd1d6c1a3be6f70b3c3b6682bcf4b78e3cc0a00fbc966be63c47e8bcbd6d6e7a3bbbfbcd3c10e5263be501213dca91a13c8d11603d3fb7d43c88cd87bd76d41ebbaa69bf3c129d86bd56652ebcfc456b3d3a8649bd8bf321ba8e2f3e3d313a28bd3e1ecb3c6286aebd4cc8b5bc4599aabc6d5df2bc844078bdd81200bdf849b03c4165c63db141bfbc0e6a103c9e5901bd30fd35bc4427ad3cedbbe5bb5ae8303d8506f4bc03d3653d672913bd26321bbd108250b269639fbd8ebd8fbd4c43b9b8e08c41bd5b64953c1ae5883db77fbc3d3a0e4abd3a95043d368bd63d124a543dea2990bd1699f83c6b2384bc958c9c3d10b3d0bdf752d63daa96143bb04a73bdb89a30bcbbefc43df6285a3c54197cbd5bfd94bcc4ec89bcf147d33c0fc6e9bb3551b0bb36336a3bfbdc573d34fc3dbdc712b13def03ad3c6965b63ceee8acbca44c06bb783c8a3db6f3323c9c5745bd0e21593d4b0c493cc74fd83d8b580b3d4e828f3b155e863d43b688bdf29f453d9320e9bcf0e0c6bbf632a0bb1e8bb4bc94e0a93c1000203ea640873d6d31343c484cd8bc887b933c78f0613d9c7c88bd8f701abd636b1a3e51d2e93c4b9e543d7bbb1e3c4c42b8be8025d9365371a743a8936291afdf6f0b45ec2dfef306c410e8c051ebe87cd3b4b7fab497ce1cfaed4d8cea26');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x0209442e115ad7bc79fd281d91423a86b619e3c711fe574b7cc198d2e3c461c4', '\x5d998f3df24c023cb27c68bb3827863d895d293dfd2a963c3a312d3e636911bdb447943ae637d9bbfbb5333d45b583bc32bb49bdb59aa23dc70ce3bc62be0cbd098a45bdd8882dbdae7485bd723c0bbd96c129bdc7850db9e76ab2bda53b643d4238a33c856f063ec11b50bbce33f4bceeaa8ebc9cb82bbd1f7339bdf3183c3d6275fdbd9d9aa33c4ba07cbc1384843d05590b3df6295ebd3a8a913dee8e77bdef83f9bb66d605bdf662863d18828a3b7d69c03bc91361bd961f113defce5d3d6805973df08f8c3d0f2492bcb52883bcb99c75bd32fd77bdeb2d0ebc5f73143cb661d1ba3d3462bc0ab13dbd6479713bd629e2ba7449f6bc57f488bcc05b073dd24919bd7fb58dbc17e921bdcaa68e3c2bf2abbcdb13d13c9bed59bd5dc9bd3c77d764bdd12d933d02b1e23d5aa98abdd9babb3c6a2f353c5f1a9b3dbd06a43cb0b29c3da76f3dbc296c97bdafc0b13c163003bc71b34abd62e1d2bbbeb8433c542dfbbc5a1f9cbce0a6453d9242c4bd62b2a13da220dc3cec0cb3bdc18627bdc097c4bc93fac03cb4905b3d54cf843e2c18293d5ca3743d6604603d1c85a53c16c67bbd4d1d1c3ca285213dc9470d3c1176643d47b0d13bea7954bdc6df193da6e9413c4e70713c3fa166bdb160d8bcba97adbddbca233dcf611c3cfd6e1f3c0d87afbcdc750abde2a5ad3d20062b3d9197bcbd7beeb8bd3443d73d675bf989c92116bd5bb674bd3710e53c569edf3d742c053d2460293d3c0ecdbdc7269bbc7f0213bcd181b2bc9afc2a3bca0392ba6434533c387487ba6f0fb93d6d512b3c35a8273d9d2228bdd8caa43dad6b2cbdb5c7153de93bc5bd8d6d5d3da198f13c36f7373d014b5bbd205be8bca993dabd51b33d3d116f1c3c4f3f83bd52649e3de124efbc141a77bdbc4cbebc8536863ddffc28bccbd525bd5770053d0b3982bc41b0c5bdd94919bda8e78dbdda284d3d485b3d3b3ed86c3dbe3e843df1f0eebc833d02bdf7e7ae3d728fe9bdb89a99bd5cff3ebd4b3fd9bdafca133cfbaf2dbd7f69313d537f0d3dfccdd93c2198cfbcfbf4803d54f3323d40681f3cb686c23c8c31c43d19b0823cbe5abfbce9c081bc7d4ef33a78942bbd33f6a6bcc6f4713c684c983c23613abcc00b823d573235bb440449ba68bfcd39832a29bd472f2abd5fd841bdf605753c02e59dbc03f9933c3dbee53d9ca2d4bb3bb43cbdf6280bbe88cc953c0d86893c70c90ebdafbe82bc0582af3c021418bc583d7abccd2bb909b8a0243c5600feb9676a1b3dc8f7d23cb6ee053d184d18bdd2e06c3d5fbacebbcb10d43cc0949c3da1c625be80c115bdf471063e2fe307bc6631623d455d11bd77f2d33d4a8cecb8a88467bd47bb833da405a0bc2b218fbaef9e83bde03b84bdad8c27bd4c7e823d33dd7d3c4cbbcbbcee106fbd0dea82bce476d23c9dc4203dadcd4a3c3fc9a2bc43d543bd11b70a3e0bdffb3adf13c83dd834eebca0feae3cbced10bcab2242bd501c4e3d7cdc913dc055fd3bf8fa153d324e62bd7eb6673d41f04b3ddb421bbc0c94a13ce3fc983c41a68ebd5a0e4bbc0734cf3bbe3913bcc95e98bd8aae74bd4c627d3c89b615bc38e1c3bbc4fba6bc79433abda5ca6b3dbaa083bd58c54abd056418bb74fda23c8758b73b09d3ab3c3ffebbbcf022a3bc9ff179bda41f6a3d4033f5bc85d9c4bc09b2873d97a9ce3dd276cfbc5a72bc3c51c96a3cec0867bd2984c2bb363a1cbc2b294b3c458c75bd4572903c18c628bdea5155bc339fd3bcde4823bdac88b7bb5f5f9abc0bb4c3bdcbe3bfbc20eb69b2d58b03bdeed99c3c0936083d15ae0fbdbc6971bc91950ebc65488b3d2988883df05822bb49327e3d3ee133bd82d4823c1bce4a3dbe0bb43d9651c6ba9bc35d3d7fd02e3d0c28343c7b0dacbc6595e93cd11d8cbdd030c5bce4591c3dc7c99a3d87f7853b90cb7f3c4efc09bdfea5c43c006fcb3d103a17bc52f2aabc9db3443dc05004bdabf5fdbcba596fbd2aaac7bd97b9ea3ca7c90abb3a2d1fbc107fe2bc377511bd74bd5e3d8825fe3b6fe0ee3c0cdb85bdd40e86bd223fff3c30b2a4bc095660bda573573c8d3b6abd622023bc43c8f83cd965503d17973f3dec9fe33b5f5e4ebdb8fbba3c8d356abda2d8c33d044a563d27b3d8b84c42d1bb9641e2bc92c0735ae501349a33c56d6e2cd06f1def4014138dabab1c639ccbfaa258e0c308aa4d1118b435965656530c59c35d63');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xd0707bb615a6700a797282e8703f1b05cc58cfdc6a07aba2ffd413a16b37e774', '\xe59078bd6613a13dd36e5bbddf54353de1f5ce3caf726d3d0ee8fbbba789503d21d7943c246d39bdc392ed3c40b04d3d3aab7f3da117b93be2e05ebdd4b4b13bad2e85bc016b5d3d319f573d4b30beb95a9cd1bbd589a53d788d8e3d31434cbd19219dbdfb52193d49fba3bdffe701beddb0083c55e0d23b36e0563c86cc9b3d51dd893d2467fa3da07e903c418f6bbdde3589bca18dea3b4fd17abc1f4834bd870af2bcbcc720bd41bf20bd1a9d073d34084f3d5f5cc83bb27fadbcf8d434bd6eb8783d07673d3c09371ebef5952abb9b2288bd1d42e2bb5ab77c3dc0cc653cca6e69bce2a8f4bcc07663bcc85e8ebd4b54a83d053d21bda1e0babdee017f3cf4cb003d80bda8ba078e233dad8883bc52ae553dd6e36cbd5c1b3b3c98101f3d46a3153d2a73bdba4ab74b3d44a3803d52c8273ced35c4bcf8e902bd18292cbd40ef13bd15a67bbd4f9f7dbb31bf073d90bbffbbac1b96bd9518b03c6aa118be48978a3d9755cbbc47de953cb868f8bdca45813cc61268bdbdb54fbd9b8b82bce262b23d198d853c3614e83d51aeeb3c25f94eba87d6083d4201443dfe4383bd042b87bdc9958c3de99e1fbb16048a3d7ad5a43d8ec25fbdc7a969bd49443fbd644c43bd967f87bdd8c0caba6de5dbbc77d64c3cf8709dbcad93d03cb6eb853d86f17cbc8729b53c94db13bdddf578bda9f96dbdf7a4993c0a105abd57624489a36cbc3d0fc8383c955f8fbdb8e0a13dab1e74bd2a5fe63befee073dd3e3323d0cb11bbdc18250bb81c99fbd3909af3dc0ae8ebd76b6d13b0956883d6fb5f53c78185dbdf775603d281a40bc850f0abdeddd7a3c348dcdbc1ea52b3d5ac115bd52b49b3de2f8a7bcb3ff26bce787d2bd531025bc87931e3c1d7035bb51cb3abc45b1c6bce1aee939faa59fbcf64c0c3eb753b0bdc5dd803d8d1d3ebcce5bf0bc2c9fb3bd8f7006bd5b4f843d849182bd08ee3dbc597ac8bc99c6abbd8664c33c92be8d3df09abebcf6100b3d205c803d149ffabd1e72843ce6fcf33dba5f923d67ba6e3de753b53db95dc53cf36bdbbbeabceb3cfba1eabc4b08173db1f409bc93b61cbd0544ccbcec0e143d8a7cd73c3ae7743dc80a4d3d148771bc3a97b0baba9e673d66d69abcb6b51f3d050604bd870ab3bc2ab2adbc67feafbde0363cbd0d1c2fbcafc8ccbdc8f0913c7e7db13d30be8a3cadafa5ba02ae053cf8aeacbd677ee9bcc2b050bd724de03b0670873d87b493bdda7d80bdb0ed43bcba28f308e09b033d786f17bec046c43cefad1b3d9ac8aa3c1fc9943cd8f8fa3c70be15bd0908cbbc5c274f3c5390873c8a7f96bc33368f3cfdbf0ebda66bafbd7eed723d3fde843dbb5919bd3b58b4bc2e2d913dec02c6bd90c5293cc56518bdbf83bc3c48360c3c21900ebd5185ed3c9a6d12bcd21c6cbd0bbc1c3cff88a6bc8857f5bc89e0babd79df093d27093bbd0139783cac4b6dbcc85f4d3d4c96a7bc5fa1613dd264223d99ec443d596df9bbbe56f63cd5082c3bd41d33bd5c648bbd0809b63dd69f693c77a270bca05a793d1d2bf53a1d23d5bc7825afbd023f453c6c705d3d51d618bd9b38b5b867698fbcedf7483d4208c9bc17672a3dd50e8abd85f67c3d09333dbd4dde50bd4a09cdbc87149abcc5a6c4bc5bcb2bbd3463a83d765d5abdd411133d1eeb183de1e8b73c591ea53bbece5e3d841a643d83cb1abcb80901bd421c933cb7d7a53d3d6b8b3dfaa2963daef8093cc17e633dd44815bdcd028a3da489e2bce9a47ebdc43bc3bcc24499bc3fff62bca18e903c8c6af83c940b56b2066aa7bdbec1633d69f704bd94beec3c875aac3d811c813d3877a0bb464d013e0cc9c7bd77f9a6bcb0bc223dfd5723bdaf7bafbde4e5243dcc09323cb96a1e3c393f753dd9575abd302642bd5514e43c2dcd223d0cb4613d5c27d6b9c357e23d54e1453d76b3483d960087bd1fa1be3c9ce2913d443e9bbaebd2e5385fe16c3da5e086bd9a5f06bc63d29e3d128f3dbb63a14d3cca6eb3bcdfef0dbeb98bd43ca89ddb3d54184a3cebae78bc4f7f2b3cbe4ab13b89ff283cc6db123d2f636cbd0245783d2f7f1dbd03746dbdc89686bd9950603df11a593d404728bc9db0a1bbfdc3133d87fa323baba4363d14f484bd713f373dcff415bcb368b23c1cbe4d3da8931ee20fe6b95f45a978e6a010f1abebf721548d4a57d735f5e9ba50b8e03e0275dc125dab69556bc4d621cd9d247d19c21a4c4f76ac5fc43f58a60b3a38ebf0b3215486441795149719be151ea03d0e7def221513f91dab8f9e4dd8cd655d28931ce00ffeb95f45a158eea000b12bebf721148d4a17d725f4e9b850b0e03e0a75bc0a59abe1456bced631cd95065fc8d798ee433e9d5dc70578e6e8b2fcd8eeb32896a66a51db8b93241f323eb83936fdee0235e1d947e68dcb29df99235f');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x8c4314abf95e991fd6938e79298e3c6a46ffef49b5a44cbc5e26c679a91bf6dd', '\x1e3043bdc0fcd73dda7c9dbd707a94bd2ae692bdf7b4a0bdf3309cbc712e233dc418823d4a5ce0bb6dd71dbd6dabd2bd0ea7b53cb355643cb051813ce0f0b3bd63b58e3b9530603ce953703ce66c873de5271a3d1176873c2aaff0bdefeb963cb260e03dd7b8c73a2349dabcd20ab3bc7cdfdabb839401bdd7cc29bd7b5a4e3dff41aa3c727250bdaddd703c67c2dabcd92eb43da3b4313dbdeb103db6a31dbda0dd5c3d9c4ce3bd3c10323d7f6891bdc310203d826d02bb89ede03c9144a93dde3f1ebd44d1b93d745a043c09c9f73a0ed560bc4689453dc6a6d4bbc622e33cd5978b3d976a6bbcb547e6ba05edf8bc091f10bea7fea03db06029bd422f823d22f237bd075b33bce20cce3b14668d3cb38511be933079bad882e7baa3cb17bdd402b53c2f428abc74f2123d18bf81bd16650b3e61b829bdb16766b95b7b0cbd966d333d60b5b73cad6904bddf7216bb11fe6e3d749935bdd211843db2b6dfbc66e9cf3c063addbce4dc653db723a93b239af93deeb81a3cadd8903d95f92b3d692c4bba93f8e3bbeb3b043e5a3cb73ceca7973d38a2c13cac1c533ce2facbbbf302efbc196611bc2399f93c93250a3d959b2a3ded043e3bdedc5abdb3ffa4bd60016fbc1b4fd0bde3a5e63a45594f3da4ceddba55de55bd85ec673df61ac3bcc55e07bd3dfc033d393d37bd37dd2c3d0e2d50bdfb9e203dcf5f933d31783889610912be35e9bfbc615fda3c84ecaebd05a089bbf6f2863d8729d9bc780ba33ddf78453c4ddc74bd740c72bc9a74573d583a703c3ee3893d9b3427bdc3ec78b9378327bb509fb33d2cb8cc3c661a983d27aad2bcdc754ebcad87833d415f593db8e1723d1a5a823de54361bca08f35bca5bb543dea8374bbb43def3c88184cbd4b6794b9da5c5f3db371b3bd31a5a63da105ee3c5f155ebdf0e8ad3c474f733cca3e54bdd9abe83ca1eec2bcd929433c4229ffbd8e42003ed746803d244ffdbc90b5223d4d213a3d55671abc2dc1003d5f08d1bd42c12bbd1161cf3c97a1aebb6ec5533df92065bd3a9e80bbda7ad5bde81e39bd40e0aa3b36cd323ded1ecf3cf63f8abd910d98bce5012b3c328540bd4cdbe4bc818080bde257bebd7114d5bbf987d63b887c2d3d993b953bba50813de396383d5637083c075d163d2cb836bc4abd8cbdf0ec153d8abd063d96172d3dccfb1d3d47d7333d555b993c7de756bdefe1d33c0917f5bbd678083d4ae172bd3c7f35bdbbc11a3cd325383d27640588f0382abd6d3ca63d3749b3bc559a793dc0e578bdbbfe153d6461493de8bc9e3cc2af463d74569d3b581909bda7d8d53abc7da2bd32dbb7bca5b1d73c77bda9bd60d61f3d569dc73c36e4293d576ee5bb6c69dabb11b7843d2df9a9bb0e61393d35f3febc1839433ca7e7bfbcee9e8ebdd9fa0d3d828e943c515549bd7a7c22bd5b3037bd7d0d5c3c2efccbbd8d4d743c29ec98bc3790403d608d693cbad72f3c143616bd253d06bc9e6baf3c284fc03ccf2f17bd90279fbda229823c06544c3d3b83153d55da37bd81e43cbd9119f83cef5dc6bcc02379bc13f703be3836943d167d9e3d364887bce79853bb7174b3bd4855c5bd3638d63c96893d3dd99875bcd5d4c3bc4662843d63ae7f3d79a81abd94cab53d2fd83abdddc3f3bca0fa03bdeab1113d8c7a47bdf03a3f3c9d0f81bc54dd483c86509bbdb06e673d621888bc06463fbda8540a3d23724e3d4115ad3c64a596bd920e95bd8380e83cf9338dbd6dec2e3d3c339dbca46fdbbda561a53d0daa3c3c3269bdbc37705ebd398d83b23726abbd0f97a8bce0a98ebc7eb59c3d93347abd4f6590bdcbf7d7bce2fcf83b38dfc2bcde8b7d3d25b8c03cf5ca53bdc2d2433cc1c385bd85acffbc93533b3d2b8d953d6173e3bbb61b4abdf7ddc9bc3d46cfbb088d9c3d715814bd5c0f1dbd4153d33cfebc09bc56daacbc1372ed3d4405c83c92dd9dbd0a5aabbddb3aa03d439584bc5d35733ccc6b093deea756bdc1adb83b78084a3d70e1e4bc24d49abcb439be3c3a853abde37ac0bdf2e5bfbc8a24a13c710ba1bc9588bdbd610ad73c19f2eb3cce90c3bd823688bbb083083d0b829e3c7b950b3d32ba6c3d50d846bdb96d47bdabc215bd17f3253df8a1e53dfb0c263d7a1048bd9b9b7d3d0b584ebda76fabbec33dca4217b6acadbb122a74a2d3c74fce53642d4cffd3574a7e5f0890f23168e6d5b9461a9cc9a5f9846b108571af0aa1d18e41561a3c2ebffaa89082d20658da7f9f2504358056075a7e499062cb6a86113b1f3b8e984499cce111c55488fa0181ee4355cb2ce877cae933a1f7764ae2ca3037706fa467725e50059c722a7c850c71491351840e5c06c931a5c6afbfc23c88615f9cfcbe6f9cc833a7d756d28f53a42f0df7533e267e1b089872a3e8e655235e3a9e9828019c6810944fabaec9bdce45771e70bbfb0ae875aadb46d3ce53950d68a462f7826c9648d032a0c8a391ba143a3ecdecd9846611f577af0cbdd9ae41763a386dafcaa88083d2565ada779e0505e58056a376fe6190709a6886a951573b9e986c998c6171a57f230eed7c8641f70319fb3eea287627705698ecf33d278ecfb657a970f86198619b79c7b9439332974d7e90dec116c6d5a12b8958e8ca57b17ca68fcb2f009698765958fd94357cced852646876a0587aeef780b4335c7bba116659c5db54');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xafa4c0c22628cb00b9161973c2dcbe0131e33b73a1a4753c6cd4692ae35bb9fc', '\x93dd38bc2b4abd3d1a72a5bd86f990bcfa8ab5bc782a57bd316c263d58b7693d972b093df4b42bbdfcefa7bbbf68ebbdb6ca973c4fb14fbdd0ce373c1f78dd3c7f0033bd9d7b143e26ade3bd4377913d42b314bc2f50653c741dc0bdb320a73d322767bd69c4933d711884bdb20225bcb0585fbc9724a3bda76790bcdacf273d92248c3d76d721bdfe09a2bd4f4a14bd5e326abb1f93ccbc7bf9f1ba68f42abd317bf03bb44bcbbcadb0943d76f4c63a135d533c8feadc3c5d2eb7bd2562b03d41829b3d146dde3da4444a3c6ef8f8bb2144b4bdd0d59b3d29301ebc1ccf7b3dcf14693d7f60043ca69230bd9c0929bd91c49cbc2eed023d16bbf53cc928bc3b6462813b5f2d90bd0b95393c0804ffbcb8e78bbdc75408bd35ab3cbd4b107dbc668044bc1b0202bc1fb46a3d7f613ebd0c1ca73bfc465cbd6478903d628ede3d93fb06bd00de8b3c952980bd8800183d2631833c71f599bc04463bbdb940e13d80971f3d8671903cc1dcd8bc55bbc33d83710e3d8e6615bd7c3fd4bc864e4d3d8c0377bd7ac394bc1c36e53c1ab5e53d7b19853da09d983d4dda0c3d9706afbc7ee759bcade7ad3c497f423d72d8153d5b3a513ddfdc68bc7b783fbcf900ca3cd724613dc881da3b1e0f803d5387693d1aeab4bcb31d41bdaae5a1bd8de59f3db4c0d33c8cdc4e3d030241bd48db8c3d07801ebd5774f73ce7dcc03c59dbac896d9cf5bd7d6044bd0f02e63d7ee2063dffd081bd5fed963bbc59b9bda2b2ce3c1efa42bc1bc916bca71a0dba51079b3c03d9a43c13a7e53a0710b0bd9fbe27bd546c203c6061f13b0620f73d290987bc492696bcb101b8bde31e97bd94f2013dc54a533b77b1f0ba46758e3b03c3833d74d23a3c28691cbdfd5df43b51356cbda41f6bbdf8a202bedd426fbd5edd0abd169e883d92afe83c84121f3d387b233dd1a8d0bc9489fb3cf2639cbbe3f7dbbcaac5493d4313f23c683f2e3dec44013c79e80e3c1c42363db65b22bdbb4ac3bc0da785bdcccc523c2b4a68bd74b227bc3e19d1bc0159ab3c731fa7bd58c89c3b03912b3ccc84293cf85a78bcf998663bf744eabcb5260b3d8dc081bcfa789ebdeb4adfbd19fa833d1d9014bd905b2dbdbbf8d43c8c56e93d8169cbbb9e3e39bc48272c3d2d6f983dd95a1a3a3a732fbc0c8208bd9733ea3ddb10143dfe24053d81c3b33df330fabcdaa9d03bd3cddcbdcb9885bc3ccf743c3e9200bdc554c7bd2efb22bc303447ba928ef1bc97be2409530c9abdab2e963d893e71bddd2c17bcb737f83c4de338bce6cb983dbae213bddeb2943b82318f3c5e9c263d011b89bcab0ce4bbcd678cbb5416b33d0d3d34bb962ef63c97ad783d1b6cafbd1ba3f73c4b4686bcae9e9d3c0b96e33c3da9ab3c08ce28bd08fc093d4870813d4c0227bd6e21153d9ee3c73c5eb918bd0aebebbd3489143df1023b3d968f2bbd5046b2bd340660bd2968bf3b0c7f94b940fb193dbef904bca200af3c41c4bb3c751413bcd5c9abbd232931bdd9047a3d5031babc1b940c3dcb1c043d67a2debbfba13d3cca009cbdff6fc93c77803f3c301df43cec9f0c3e105bc53c4f9780bc9a8b63bddde9cdbd35480a3d7b0d45bd1a2761bde603bdbcf9d7363d87bd4b3d664cb83b2d7a943c8541883c4a0dbfbc5c2b9f3d6552ae3d34b2e4bcc302023de87d8bbd7209063dab194e3d997a403ddd08dabd3dd380bd11ea48bd6a60a63d625da0bd659a4ebdbb0caabda7f250bcadc11fbd41703dbc2bc6193ddfc67fbd6b90a73d00012cbd9c3b1fbcbaa1493d0cd551b2abfb31bd43fc943c5a42183db3a0c13da68d45bdd585933d432b033cd3a280bd31d20abd3ef89a3d4e3c01bdc7b1e13c930f4b3db1e65ebd45fd32bbe337ca3a9d61b63c46aeb1bca8adc4bcd4af82bd2de7ddbccae339bc7ba4813c84341dbb5932233c25490cbd951dda3c6b87923d5f42073d21d33dbd6f73903c59cf983de92c6dbde1435bbdebd2873be7c882bdb10198bc88a0943d91434a3d43a0c03d670788bd11b69ebc5a0183bde45cc43c71be0e3c04dc22bde6d2343c549e393c20e98c3ddd4b63bdec49813d8996823ca3fda93dbc24a43c5174cfbcf43f1b3d559615ba1ecc283c2465b6bdbc61263d2569b03d793415bc2e66dcbcf036ddbdc6f5b18b405dabcb57b17026ddd9a321de947f1ff8add0357cceca4ae06acea45a2aaef780f4065ddeb8132799c1db74cfd53d8250550bcbd6f9fb2cfb5b6b200140ce0b30b134312857f77b09cafc44d623ee2d8453724758bd1207b3a318748ee5f58849558b43ddf12d5fd9112b155c755b0f926138256edd624e4f784d665620aa6de0d5e2e7cabd4927bb805a76');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xb80355750958f901b4ddf92d95e005a4d0ac812f369de3a9a1602ce4c57c6524', '\xc06cc2bd1532f43d8af8473b1ce64ebda8ee14bea1083cbd3290e0bbf3d02a3dee35f33c65accfbb417094bad6582bbcb75814bd3b7ea1bbd0cd42bd3fe81bbd0256963defb630bdd3222e3b4d05fa3c212aafbb518c8c3d480cdabd453c82b99ff2953d9514683cdba6a0bd4faccbbc14f96b3cbeb0aabd49cc003deec1cb3cc8c9e23cf94a55bd42c0783dc1f1103de05b0c3de0c5693c2b64b13dbe29e6bb1a2d183d7bf882bd88055abb17d286bdb74c2b3ca947e3bc144b183d77c02c3deda2323d9c9f693dc168b2bd23f004bd5eea61bca001a93de1b940bc42ff13bd6347673d5fc476bd09bd73bdcfd052bd8e368fbd648b763d28422abd8537cb3cda18f2bc19f92a3dd215e13cbc7a9b3d98e5f6bde46a41bd719a0b3d5d3ef13afb1e973c77ffa63d8331233de7349bbd7077b33d849753bd4a0175bd435e53bdbb84773d5a754abca3e660bd42cd29bc26e113bcec53c1bc8a07483dfd01c03c8f37a43c4e56ef3a0915763c81eb0cbcec59d03d824e0dbd322c213ccce6fa3cad726f3cf747cabc019def3db759ef3d9ad2893dd84933bc15781b3cdacff23b1cb24ebd64ef87bc3a16803cb6e856bcd346eb3c50a954bb5ba273bd41d657bd7fe5adba15a8e6bdcc7124bd1f33b6bbf8173c3c2931173d93e7c33d15b5e7bd65931a3a685ea43d1b1550bdba8c953bd3627fbdbfb9b2bcb116933d5dfe2289fda3a5bd7d209dbc77bad43c0ce90bbc37629c3de2a6473d369d433d06e0a83ddbdb46bc90d681bd68698ebcad9f103cce1126bd89f6b13b1d529abd700d343d01f186bced9fea3d1f5e3f3cdc2bbd3cf6b2d6bd577e44bdc359e23c8faacf3d6cf1323dcaecca3c5d668c3c708e56bb3f03273c12973d3ce7c7083e77afe53c7e95a93c6b74243d34720dbd5f53b73d4ce68abdcc5dcebcd9dc963d6f892fbc48be2bbd9c31b03cbf4d15bc8d44163c622c08be893c9b3d7a674b3d42c6ba3924775a3d3edd8b3dc7239fbb44ec993b566793bd5a3ac7bbff60213d32947c3c0f11893df760a7bc9ceb8bbb3fe6a1bd8626053d816ef93c292e823c96ee213df5bfc5bd6e75babdd24b37bd02c74abd6fdab73d030529bd4f85e9bdd6d19bbc1738e53cebdf12bd85f2853c6be30e3dd83df8bc9b7c12bda84b64bc923a19bd6c3247bd741301bb8f52823dc5d07d3d5e67883d2d8af83d8c9b073df6fe74bcccb50c3c6a6b0b3cdd0d57bd2432243b49369bbd959a673d7180ac3d028103083d2f1a3b628d9cbb265d9abcd26b3b3d63738b3c559c623d4310e93c6811ec3cda99a73ce8a1713dea2c7fbc3035aabc4ea136bd71d0d1bc91d7d33c6b1277bd92de873d38ddcabcc5a1663d98bc3f3c4d46a1bcab8fcf3c2b910a3dd2451e3da54d96bdaecd483c336747bc270259bd21738c3cdcec573abd371abd09a58fbd8ec603bd0ca7743dbbae0dbd7daece3c13fde53cb184ea3ce75e8fbc652704bcfd4f913d3a7c593c4451db3d7be6723dfc15a6bc0632c7bd8dd1d3bb8967b2bc91cf493c5a9b8e3bccb3d3bd303e203d41991abc34c3713ca3626dbd73b9b83d97acf33c91af26bd3247883dade3a6bcd0338dbdd36e5e3d6343d33c130cba3b18cd8abb359e643b023b0d3da970dcbdd8106b3d535b40bc984df1bb88cb45bd347ac6bc6133ccbde20f803ddda4dbbbf15979bc1c0bd6bd9532ebbc11617bbc8cfc30bd5c4cb2bb79f4873ca1c7c53d42b68cbd0aaa7abd7fc6383dff7c7fbd931c143d6af8183d294d49bdcd14ec3d17154e3de5508fbc501b12bd32aa69b2035a8e3ba5dd7bbab37de9bb5b69d2b97eb641bb77b42ebefa4c473beb23883da1aafbbc54e53a3d94e3423d08847dbd21181a3cf3c55fbc8b3b8ebbb3d6e5bbd54c103c860356bd12f77bbda8bf4abc25a6543b3f22bd3cdde51cbc642fc4bc1b18a13cc1a311bdc85e8f3cbc949a3d71917d3c779c0e3ded7598bd457edd3d0ede523d014b41bd93729dbb719b6fbdddaaa0baf53d0b3c174c16bc0e578cbd1e380b3c2036bcbcccffdcbbe1d0afbc738b893d02c3b03c9b23c4bda6f39cbc34cf10bd019859bd44923ebd81f79d3b7bfcfb3c3367613d6c5e20bc00ff4abdf3b2e33cef9d98bddc34623d69ea583d6f39813db4f0fe3b90554b3d0d7624bd8dd488fa0385e84351ce2ce865cae973a1f7760ee7e33117706ba04f523e500cdc722b5ea54cf049b751048e550ec9bb84c6a73fc2bc8061df8ce8baeb9de8738fd756d2b7f1a56f0db3433e063e1a08d872a1e8e655e3de3e1c98880998680186cc23becbbde461571e20bbab82e875aece47d7de53054f68b6e2d7877db208d83030a8a795ba76ba2e4ca4bd8466d1');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xe4db6eeeded71bb77c866692cbc9066e40971b503603400e3047a3ba9c0f1930', '\x443be33ce533ab3de95ce0bd528e34bd562cd3bc352ba0bd5e0eab3c7812403d3739003dd6e304bd0e40933cece7edbd307db83bbb652a3d3886873c9a879dbd57ec35bd3288e13ddfa76dbd01f2d93cfb131e3d89386bbd3b9abdbdd2c8083a36db923d37a523bb877562bc0114e5bc76231e3ba5a87c3b637a51bda7ae94bcdc5c53bc73365abd8a27d8bbce3fbcbded00403d6d2ea13c0aa7813b42f703bccf7f84bca76ce7bd5d8d173d0b6936bd6ff2d03bf07b6c3c3c4429bc228f163e56d75c3c0fa1883db9e4ce3d7bebea3c797e95bd18932b3d98559a3b94f7613d280a6c3d6912213da782513ac3573abdcda1cdbd26c4813df81ab7bc17ab593cf0f6b43c87ad61bd96f4913b18f357bdec4dc5bd4e8ee8bc595c85bc4ca1c8bde330203df35db7bcee9442bc72a894bddcacd13d12da4dbcef60323ded16093d02618a3cbc1d3d3da7fc263c2fce0ebd7b81f43d6086c2bcf651543db344bf3c013e0abb6b8b13bd6d78383d1187a43ceb4ab73db25b4d3d3eda3b3a422a9d3b4329233cde1c9d3c19ffad3d7bd8da3d7c71b13c7ac7393c924b0d3ce0d745bd426e29bde417c0bc7c7ecebc0916863d1eeb0f3d45fd18bd9f89a2bd682dda3cb587f7bc4e7b12bdaf7dbdbc379f143ddbdbfcbc0385b9bd17c56c3c5cc07c3d3fdbb03caaee0e3ddf3a45bdb11d953d1ba890bde83f5c3c0b444d3da1f8518977e032be187d5ebcc40caaba2a2da1bd8e44d7bdd3097e3d92fc48bd49af7b3dfef0b83b7ce980bcdafc83bcbc7b133d32532b3dae3f663de197233ddc407ebdd7a7763d4394803c6c95a43d5c902d3dbea6a03c81695b3c6f3e163de9d30a3deda7debb0c56933d60ba2cbdd15087bc1b24c03dd01316bce83b4dbd474882bd87a50bbd329ca4bc014d91bda80e1c3d7fabd33d472a6cbd99b5833ca72f7cbc5a1e7abd15aa983ccf98723ca9dc203de1ab58bc1695043e5ef8763dac0f85bd42151b3d45fad2bc318497bc139b87baa8d5d5bde78606bdb6a0cd3bf67694bd3598f23cc32661bd4305b3bcc30f9cbdfe08fabcc0e3123d8caf283d0305b03b27e64bbd1073003b2182c43c5bc791bd9965c5bd031d45bd5406dbbd4081d5bcfc2dbd3dab0ba13df57f353cccf2913ca2edd43d4e06f63a56b14a3ccec256bdc6f9b6bde5406b3dd553663de692c8bc6127863d9c2b9dbb25c607bdcca896bd2e96383d017fb4bc42ad623db230acbdff71a2ba15defc3bfcab77bcfb1ea20861b0a1bd7323a73d893948bdcadfb23dc954cdbc8392c93c8c47ce3c2becc13c02c3573d99bc13bc256612bddad6dabc57a92b3d42caddbbe9d78c3c51d76ebd6e0d8b3c469b5a3d757fb139d197b4bc7e8a1bbd3211053dcef0df3c919601bd7d04373c1141e93c260e623c7cb533bdac4bd43c667ffe3cf38634bd0c9e91bd30f9433cfdf2ee3c30a2dabdc802923c50391a3a05c8bdbcb38243bc64c8433ddff831bd9575a2bcad8175bc843c413dc3249abd78158fbc288b243d5827903db73eb13ddac44dbdc2c3743d2a87023d1ecc87bcc76e44bd335cc5bdf3baff3c8e642e3d7dfae3bce7a70dbd630f25bdb98139bda5395d3c562f133d0035e03c6e53c3bc27df183d130d343d9fa9243d539ba23d56afe7bb48bca13c25296d3d2925933d98117bbc187b8ebac9a242bc8d1b6b3cbd0f993c8285dc3d34e121bc84281fbd3844003c75695b3d1424c8bb9a767abcf5d595bdbf13ea3c6f8486bc4ee7273ca7c963bdda3f9dbdb9b33b3d8080213d6e5e94bca8cbc63aa9ea45b2654c97bdcc726ebc96759ebb56e5a73dbf216bbddb64663d0b42bc3bbc7529bdc2cc00bc33161c3d1ebc98bd3836f4bca9547dba2d7d85bda6ff8abdb286053d019cce3d9e6c253d73cf183cdce484baa661243d94345d3d26b4983cf03e9ebcb5ecba3b50dfa9bc6f1695bc7177293ed608173d501e8fbde42c8abdabf0cc3c54a360bc0b68143d5f86283d94a26f3cee7ff5bbe30ae13da3e1233c1b96503bdfd95dbcb5b990bdf61217beb711ddbba1a490bcd45d82bca21e12bd55ea333cea7be93c6326abbd1386543d4a08a53cea04b03c8424d9bc2ac7143da10ce6bcfe676fbdfd4c083cf46ab4bc5d51cc3d5d23073c798713bd46d4793c17fae5bce4e7230ce458a643d70319fb3eea0bb4a7a07e9a4cf33c0584e6af57a978f8609a23bf79a7b9539112b30dfe18de0116c6d5812b8d58a8cb573178a48dcba70086947e1a58bd96357cc6d8536468c2201a7aaeff80b4375d5bb8116659c15954');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xcbad9cd25d3f8f05bab760839e764108ba0201d7804e14069e330039a43def45', '\x7cbd9ebcae9c083e70be773df90898bc4f1973bd1472ae3da604c03dedb22d3d6a8be53bad70d23c3bbab3ba63319fbd9e9515bd4fa392bd93a86f3c17eea5bd0fb31939fcbad6bbf66a93bc1e9c463d8b0a2b3dd0d8e53ae9deafbcedf16f3d82623dbd5229a0bbb94798bc6554033c58819b3dd4250a3a5ee3a93b1448f13da2a0d53c665a433c4046a23cf246423de656173d0ecd60bd296727bc8533173d8a98edbcfdbc033d224a2c3d7bf3e8ba651f8cbcc3716bbcd7071cbd2ecbdd3ca43c92bcd75754bd3d57b8bdddb367bdc3b5493a8ced9bbce43d803c712fb23d0577bdbc392349bd53c7f43c738e0bbd3e9986bd9391f23c7df8f13ba26666bc419cba3db036cdbc933a263d78ada7bd4c05683dc5dbd53c644425bcaa9e0e3d8e53a83a5fcc0cbe373de3bdbd0407bdd1980abd72b626bd41174a3b37c3e7bd7cdb443d6fad57bdfad783bca27db93c97bfef3cd27e1c3de3eb483d18056dbc27c319bb455b03bd58ba13bd5fd6973cd45471bdaea8503c699ea4bd626f903dd140adbc2b04c3bc2c6222bd38ed9b3df339c23db44e9ebb7dc094bd94227a3d073d7abc1e7d06bd4f56f93cae31bbbdcedf10bc91b49a3d901b333cce47b8bd9083a93c2b392ebdb2e13bbd908c483dd1f7e2bcd6f8b2bdebeea5bdb9c941bd0fb5f03b3a4001bd9d1bbabbbfcc8bbde8e0a3bc987dcf3c075b003e8d9d0089cf9a073d2648ddbc2ca3153cd62f253c7f349fbce6548b3d89ea4dbd9e47963dcd6ac53bbd1726bd73ba09bc0b2bb63c87f754bd46c9863ccf197d3cafd29abc2c09a23d0487bfbd59247c3d8427423cfbf669bc69e1b9bce1f792bb322f563d645f0fbb9fe118bd2e2817bdd21599bc52c42cbd5803323dbcd9f1bcc7f5a2bc614ecbbb9ae4cc3dbd4c13bdaa13a2bb535343bdc011cf3ddaeb9b3c5713403d3991463d2017b8bca08a85bdc98cedbcffbf493da663773d16f2383dacbb39bd2a973e3d3b376abd535d9bbc5ff8483d09950abd15618fbdf181873dd27e1ebc972539bd0491e5bb435dddbd0193833c86e4913c7abf7dbd2c237f3dd03edd3db8230cbd3f280a3d8e2eb33c12a75dbc304ea43de27043bd3250d3bbbc522f3b3519a63d165e4a3aeed2653c2f60253c556a473d9b9b423de01c04bdee91d23c896591bc67ff0dbddfbd3a3de9fa3b3d63d9f23cfd85f7bb4404693d1cc7843d1a31443db5d0883cffd85fbddfaf90bdd98dbd3d70a253bdf8ea82bc56ef0588d2e81cbcfa9b803c6c9542bd6d4a87bc0ffb1dbd59fce33b69baa2bdbcb3a63d1fe57cbdf1234f3df1c62fbd29b79abddc169f3d8af4d6bd7ec1f4bc78a0843db7e14a3d19ab073b9def81bdc5373d3d16d1103d44770ebe468265bc3fa984bcf97216bd974e7f3ca8021f3ec47c0abdcae294bdf7e59bbc3032943d60edda3c84956dbc523b923ded5a2fbd041ab83c69ad143dee6a18bd00efeabcf11c4d3dfe4069bdd165923c01fad03d2850c3bc5b972e3d67f369bcd5f5d8bd9a550ebc6d3a6dbdf39523bd355dfc3c7bde7dbd38cd253d5aa2a4bd06ccbcbba1c48a3d83c36abd49c654bbc4ea693d8c6b063d24b3cc3d090b18bc1b6876bd2707c93b30ff0b3db361d3bc4e64bcbcfd9a563dc5b624bc0486ad3d1978813c712084bc48350abd72fd733d2612d6bdd7696a3d13fb8b3c542214bc0888863d4aaeeabc18b3bcbdc5cd133de5d23abc682c2e3c03ec05bde357cebc125083bc6b53c13bb8abe33c80e0fdb98348a63c2b8883bcfa55abbc42da10bec5ea703dcdbb89b270ef853defd10dbc7b5d6bbd13fe353d7f5874bc5cfdc8bc5baad33bca3c0a3c437a773cde2d8a3d0ec5e53b2b74b63c930c89bc7796b23de545e4bcb585133db1ca7c3dc5ffb33c5f7c51bc43bccbbacb41963b11cda7bbbeb5633cdb68f1bd43f5acbd6fa5ea3ca26784bc7fbf873dc0230ebd1310e7bc663ac33b22b59a3b64e67bbd8cd5babcb580cbbc3de9b0bde7bd863c4275d3bccd8b8cbdd734b4bcb2e7003e51847e3d568f163c37b8b43cf64da73ccb0cd9bd29428b3d3e4d9f3cedfc7e3cb9e8193ec4f49ebd1281133d36e9013dba12a9bcc863b1bc91dc0a3bb96d9bbce662583db3fb94bdd25c83bc49a05d3d4dea5b3c5495dabd950189bc630d5dab6f57e07786382e49559a92a709928ec706a35085731a4b85ea3d9d793a51579f7d2a6cfd8dd0eb0871e875985507a1fb3d1962e726884409219e02891b53ffd5808b8a25661049148efb757ae2509afc688939db4d5ed26c73c7d4ffe10b593b7f59c0778f90260d959f80a709b68e4726b3069d33920945c83d952caa405f0e5c2b6c7dc6d1eb2941c87598a00b79ff9fb4c267ab9236dd11ee92ad9799a5d70da2509ca398eb44c88dcc2b88342796a8092c48d9d8b341719ed586348f61915f794265cf50268ddb8e00ab16901e5794f4058523c94941c07bd85dc23556b679eb48d15cd8fa205adefed224c3e4480de5f277c6502e1995bf06addb3a0657eeb1bfb77799489989b3abda52df9a36786d294048c9f300d8d6f6930703793b4f7bea67a6902e0915b580ed5b9684c784b124c56ad94141c83faf6932635ec73d296c41f859fb4853e03591');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xe6fbf2560fa8bc7310f12cb49466ba149040a24a9acf4eeb468907fae56a20f6', '\xa2e53fbcc67e653da5a4e53be4d1013d0fcf0abd0b04c83d9b05e53dc0ae7f3da1af9f3d159c2f3c314eb0bb29c992bcff6fcabcd4e83ebd7f076fbd88913fbd3aa7f6bc39f09abc2c2bb03cf698b53ccadb143d97a31ebc769676bb1287663dabfe2f3bceb201bda2fddd3c80d8adba8926bc3cad5bdbbca36d54bdc534343d91e9353b587ea1bd8c062c3d6f91bfbc2792033d363d70bb5fd2ff3b3838e0bb471f52bd60db4dbd26d0afbd3b06c4bc506fbc3c128130bd40da2bbd7a88943d25cff0bd8169843c5facc5bdbd8e10bdf9afc23a7494a8bc3c6b6f3c2e8a22bd0672bb3c7bb9583da2e30c3d8c2338bc981e2fbb4efb4b3d02325ebdb7b2903d2c1e773c768a44bca3c2133db792e83ceb63bfbdf7360e3da3649c3cc73e4abbf1381f3cf303dbbc93f76c3cc6b842bdacd7adbd0c0f11bd3ba131bc7570b3bdb1c2b33df0b409bdb49485bd74fa473d663c373d282a98bbbbfd593d725c623d6232b93cacaffb3b6c5eabbb248bc2bc489703bc235d253da3cf55bd48e9f13c87b1dabb5f688ebb6a6908bdb9419f3d16ff293c7ab6073d72e8b9b8dec46f3d01253a3c490f45bd8b704d3c964599bd8fe473bd2fa568bc53cb81bc71524ebda615be3bd34f70bd28e3333d66bd29bd86ee30bbbfa1bbbd899192bdff25b0bc229fb4bcae058b3c44859bbd274eddbb3238d5bc6d36c9bd63049b3d97a87089ae892d3d6123433de9e716bcfe6d013d4835d9bc6ecfe33c4aad2ebd3295b63cf86e073c3b8daabdb83805bd8df450bdf91b45bc8304dd3da271953c8358b3ba1cc6a83d3f8133bd98aca63d6d639ebd680e99bb44fd15bc549a373df220043d1d70883ca3e1cb3c052d19bc04f9c5bdf8bf81bd7c54af3c986b7ebdad3472bc40f99dbcf1e5013debc3edbcb3930fbd2f3696bb77fd823d6e0e283cd6e14d3de85abf3c2afe6b3c09d1093de000d6bd6da0983d260eb33de98f1e3dd609a4bbf9f3b23dc1fc40bb0fb00a3bc3d010bb72a19cbc43cb0d3d1977e23ddcc781bbc3eedabdfd68dabc1267d0bce643e2bc9144bf3dcac6033d7fccf3bcabc9ce3d44b904bd0cb1083d00d0b63c9c71a9bc62b4bc3d4dac34bd5d5fddbdc1e68fbcb8000b3db6d660bce3766cbd74e6ad3d85aeb8bdc24f053d5d205ebd63c0103de48d6bbd8ecf36bc2db5d9bb9e98b9bd87ae9ebc05a50f3de2b7343b84386c3d678f4d3c661b293d767613bcf5b286bde033853d7b826bbd9a1d353c5ce0c107f146cfbbc5b022bdfe1b51bde3ee393d961396bd1cb5513c96015cbd2ad8583d22cdb53b325e343dc25245bd3881dfbdcdc6d53dc4e609bd12004cbdab84b83c33c381bdf1c4bdbd8c2fa6bdf33eb5bc7ef83dbd8357fdbb09cd1c3d6ffd97bdd0236b3c5ea2173daf823d3d64c75e3cdc4bd3bd1d8ee7bcb310713ce8d1d0bbc8cc283d76a54a3d61fc2d3c2dca903d59a06b3d9379583df17fe13bc553103eb19187bc84e4553b07e48a3d1de1153a6d840c3d3f5b963cf618a3bd03d5f4bd5b64f83cebd09ebc99d52f3d65b79c3c5091aa3c9d484dbd5ff1e03c48966abb2fe785bcf55666bd7e0237bc3189a83ca588963d86baff3d8226003ccd81e5bb113a9d3dc3762dbd7e2eb0bda775783d8f3dacbaaf42893aef2da63cf3ab41bd4e0b51bced44783de6c0cebd97a6803d905579bcff15ffbbb381debb6f297f3da974ccbd721e30bc0a749cbce253943d91f95ebdc82770bd071d98bc4a3b64bd1812913d83ca69bb8d20c13d8a9139bcf4783e3d982062bd16d7503de11c86b2cbdc49bdc9c482bd8198f1bc66f7753dc1a3823dccc4d6bc8c73b33b99bb42bd15c31d3c51baa63d45e8813c2d4c56bd31f788bd5e081a3df9e1363c9d2d12bdad84723ddf9eea37baf33dbc2cb4a4bdbd04ef3d7da98fbca8e8acbd1fa784bd30ec8fbd77812f3d3958d4bc347ed8bd05dfecbd834a653ca0d222bc56b6ac3d16d0a13c3f66d0bb3f8f0c3d2aee513d1944693d19ef1e3d59fc79bd1e955f3d272ac23d8828b93dc970c9b9b56f54bd48e2a63d1d6fabbd8fffc33c046dcdbc30769e3ba46c843d4880f6bcd12e183d1fd8da3d6ab9423c70af03bcc074af3cc656bebcecce4d3dec9f8abd217ca1bdf335bb3d6fa5363d0e4cdf3c134b40bced2c1f29adf7e05782302c4dd49a36660da6ae4de6a3d6c5f3024985ea0d9558ba1055963dba6cfd0fd9ca9921a84598754601ab391ba057628c418d659fa09d5b42ff5dc00b8e657414cd91ced73438e21098dc7ecd30db5d1bc87c73cdc67ff50a0929bd6bc0770aa0a287d59bb06609b68ec5e6e306d1f212c9a3080d95acba505f9a0e326c7d4effcab9018867184d4219be802dd9b65361a34fad93e2912fdf6e0345a6adfef20ec410e8415168ea7c5394b5fba487ce3cfbfd658cea36');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\xff4283eae88b79ca76e3c527fbcd74e5960f17d4face395afe26abe2400eb5dd', '\x11216a3d16ceb93cce63a8bb6046003b26e04d3cbbf5dc3c42a8063e1254bb3d9fb4003dc086bcbc8c14273dc72285bd141370bda1f4d03c07d3d7bcc70ba4bd131ad8bcf7801abd2660d23c46381c3d4396353d36618ebd1e8d47bd2e05903df26421bd23a63a3d97d81e3d0f7342bc6c8b183d518215bd8709b1bc9958893d2783eabd02be0ebdab35f83c58fba03c522a4d3d944adabdc7cf1d3dc8d9de3b9b616fbd41a724bd99450dbc15ae4dbc01e4783a330015bd86e1cd3c9cf3c23dae9737bdccdcfd3b694503bdfbb7b7bb49b147bc8145f5bceff1073bdf3160bc95d5d63ccef701bb50bc1f3c4c99283d31a82fbd54de613a0ac7fbbcf165813dc4fe91bd32cbdabc2b6f9abc8c11c0bcb4968cbc3017053dca9fea3bc62f3fbde64a3abda50ed6bbe5776a3db68685bd29857fbd9ddfd83c3323b5bcc57850bd285aac3d36b7cabc402588bd21e41b3ce81e4f3dd741ffbcec436b3c79d1cebbbc56c8bcdedd2ebd49f040bbf01504bde374afbbe2783c3d5294dabcf6733d3c85571ebcf20cf0bb97ee45ba191cb33d1ed1793cd34e873d44f1a63c40f25f3df7eab3bdbc8fdc3b9ce9173d3ff141bdd122e63c80d5ba3c1a4e8fbdd5103bbd1623243df91ebbbdeab85bbd07c946bda3d635bdcc5354bdfc0126bd400c66bdb02faebcc5228bbdda8d3c3c0a44f0bca54de4bc71ac63bd6c1c203ef6bead89a24d62bd96161ebdaacc543b2f015f3d2caea73ba11e093d748912bea8dd243de660d93c948740bd5e8f09bdc0bea2bca9a9debca19e513d6f9abe3d1755ca3cf66e003ea11f29bd48bb083ec9f4abbdff72ab3ca48ad4bd3e1d4e3dd691ae3d8191d53dadee333cf60e92bb232e84bdcf812fbc2575843ce09b52bd6e031c3c7aba2abd2e1f1e3c634f66bc84dd733d7b8b52ba5ce09a3d808cd63ad303203dd3ae1c3cb7a08fbc5bc492bba3265a39cef42f3dcd7f6d3d14811c3d07926dbd3f0a9d3db6481abaf91134bdae799abdd19755bd516517bd13aa343df930de3af21accbddbc8313b168c5abd5f7813bdd8ee983dd09217bc49f196bc2e30903d768b953d2f374cbc61ad6f3c692ee63b9338a33d64d443bdd2c988bdcbeda93cb468e13dad282fbd2174d23c1b4b723d300196bd1df5893d82a2c3bcb9bf9b39208b8ebd4812c3bc592e033c604ea9bc6134323d74ea0d3df539033c247dd1bcb20ab23c81db66bceeae8cbcdef3fcbc705bc83cd7fe07bdde5b2a3c6b22cd08341d233dc4cc2f3cf2db2b3cec09b83b8b7f50bc2e06543da084043d11aa323dbe16373a6b06733d91d4fcbd7db2b4bd5920173e64c7bdbdbda7b4bc175e553d2a7b17bcf3f39dbd51bc59bdd73b403d6466b8bd6b308cbbda6d65bca821bfbd79db04bd42045e3dd1189e3cfc8860bcbf7cbbbd8573c13c57ddad3cdbb3373d9dbd383de3fe5e3d61fd44bce6561e3edefd1b3dcde2f73d3d2dac3c249c053edb2e93bde650aeba5948863de603193da0d9c03db5bb8d3c25a7b8bd526592bdebd2f53c132932bdcc75ad3dfe490a3df635bfbc831921bd77d1ea3cf935bf3bebd8e2bddeafb0bc85dea93b8fa469bd194f953d5d7da13df2223dbc7cf84dbba6b788bc0e4522bd4d7fe3bdf794743dd139163d322571bc8e46dfbabac1d0bc4fc12fbdb08ea63d1a6e68bdd96e47bcd404933d1104943d4eb0b5bcfd32a33d1aeca4bded7482ba42ed33bd6c8e093c53d644bce166a4bd8c72bb3b02b5ddbd4d1d4d3dc3307ebce2dc073d3e0e173c0c4238bc2a54cabdc861333da8e87fb28ded25bbc262363cbd5815bc94468f3cf1c33f3dc1cfcdbda35c123be3aa293d2be3f6bcc0be883d6b2140bd144a153df44928bd3b11b23dfb72fcbc62e5bd3dc54084bb8f79223d6f011dbcd5b73fbdc8fcb23c45f408bdb6b89bbb2c5e4abcdea7d2bce2fea53cb29676bd3739b6bd6ec882bc594d58bd1bb5a3bca4535f3db84ce8bc629de4bc0d98a83bd830e3bb1f864fbb8ccbdb3c01f476bc29378d3c59a5953da0d4593db8daaabc7d87b8bc56719dbb36cd98bdd95434bc017995bbc817a1bc52d8963d6f04c8bde7216e3c07eda13c4de65a3d163a253d48773e3d7e7b3bbdf9517e3c5fa02fbdff49983c0af314bcf85a383d40529f3c2e21aebced2c5b286bf3e0678aa82c4d840a36260da2ae6fc7a3d61573124985e22c95d93a125d1e6dfa3cff8fdfeb88012a5598554221ab3919a2df268c452d2d8f20981b43fe5c890b8e254414c8168edeb438e212d9d86ed978df5d1fd87c7347d57fb53b092b4b79c4370a80248f8498a46609a48e55e6e306357712c9e7882db4adfa404d1a0c336cff86dfc9b74148571892d03b3ae529349bb2806cef2cda65146fc016178daba31c6794cbfe891aa083ca884d9909b43dd7565fd30749d35de3');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x69869e247ade987f5ef07173b70399e3a75d4de7e201ff7ee4f1d074ae319a62', '\x63f4a1bca1d9a33d4c2a2ebd562f3bbbe3ff55bc114cb13d67b7a53daf40f73d0bd0513dc62ee2bc0c021f3ddf086cbd56659f3ba9681fbd20e144bd242bc1bd1049ebbb905aa93cf03dcb3cfa83ae3af615003ddb1422bd060b143d6aafb23c3be28abdadb425bd35fe573c85b13ebdade4433d4f481dbd96cebb3bac64653d10b4243d0a16b53c4caae43c95f540bd6c1594bcddc37abdb403a03cf65f9f3cb3d7ccbdab1862bddd0e78bdb5e827bd802bb03caed58c3cb6c815bc247f443d5b7b0abdda128fbd2421debdd0d2b7bc6b0925bb8194b03ba55b063d6478f1bc99d8d03c53a93a3c01142b3d769aff3c89a5273d7429a43c2a7514bd41574b3df51bd5bbd9ac0abd9ca4a23d55dd46bd93773f3d94457cbb967b833d06ea82bc52ff2abd44b919ba96243a3d85c42a3d7b4f7dbd6ad890bc6562abbcf82f8dbd2709e03c8de8a4bda4f466bd358c733c038c713db6cb22bd4fea023d90ab90bc0601693df2cc03bd7558c9bc3858a8bc6dc9b0bd8036af3c3eda08bcbeafa03c1b7a043deb4de4bb54f573bb0aa4af3d32d3e93c48750e3d771b6d3c6eb9263bf6a2a9bd83d1d43caba7debb9110bbbc96f5cc3c41d30fbdf4da83bd2dfc9ebd3d86083dc78ec2bd946101bce54f81bd6ee7b73ccf95aabd82d594bde24e01bc4e36c23bb56886bc98bc3abd36264ebd92029d3c445017bd66e8993c971a5889d79f973aeb869e3b58a25e3cd4d43bbcf26e9bbd56ad8d3b0b7c08bd363d563d0b27a2bce6ff39bce6bc81bd87a3193d7c2d50bd1b47c03c8904be3d93180dbd69e0bd3decd211bdc447283d2f6671bd193b11bd4b40bfbbf9bc8d3dd9f7013d6e18a03da02493bb82f81b3cf5f2cebd1318f53b067e2a3ca0084dbd6973acbce6765dbd811f123d2994723c0b48823ce329363c2603f73d04a917bd69a7043dc15c273d4e363a3b2e2e713d8de35fbd6d19863d0586d53b672ac9bc18c1b5bc8cde8b3d65cd00bc185245babcef023d5884cfbd2e815d3c447a023ec0be713d1a2be8bdd8cccc3ce0fc73bdba7bb0bcdebc953dc59b8ebda23aca3c85843c3df17733bcec2daa3c6771823d168a043c9c88da3da75f473c8f6f72bd9e3b8fbc4315eb3d64c48bbdd403603c48361d3dda2cc1bde2bfa53d9519e0bc1b3729bd7ecf5abcff0327bd8df9443d5c2e8bbb30d71e3bfdcb983bbf71053d3da6533c622e283d52a537bbfa9932bdbf85873c936dbabc37d88bbc1cc21b3dd07258872d6802bca56ab9bd3f57f6bc9f410c3df004023c74a58a3cfbd6c7bca84585bc7ee9aebc69f4443d0632b4bcf259d0bd92b6b13da62dbcbd0c1ca3bd239e043e69752abdc8d878bd17a563bd59ad093d3391dbbd7b4566badf4111bd14dd59bd914e33bd1930de3cdb0c483ddcd32b3b62cf92bd90d6473d0dadb93bdbfcb1bc3a93f73b98765e3dda800fbdd610b43d327ba83da4d3c13d80aa0bbca2501a3e6c0052bd52919f3d9a2a023dc6a10cbdbaf8913d76a3dabc20d3b1bd796b1ebd6f3d9c3ce7d013bc9e4fd43df02fbd3c2735ab3c36feb6bdcfe9a53c749d0b3c71a5a6bdf95b233dee1ff7bccd35bc3cf0367d3d4026063efb6436bd88d7313db814c13c9bc5cc3a1706c4bd176be43c6e86953c986005bda6cf483d07f560bd4a1e823c4edb4e3dc88eb5bdc1684b3d693209bc8c9a343d19209bbb1471983dafb9b8bda6c2f03c3bf92d3cc0289e3d7ea7afbd08b628bd0ccd32bc1afb213c8627bc3a6df35ebd28d5823d0d0dcdbcd440debc976e91bd36cdb93d2f5086b2c1a5b1bc64579dbb51fad0bcbd979f3d1940143e63b409bdedb825bd5cbcb43c2914febc0188b13824437abdefb9a53be345aebdaacfd83d6c9214bc6b5780bc90be933b74bb1fbcc946fabbd0a4c5bde7bd493dc870573b2bfbf7bc50cfd5bc488845bd7ea3333d50f96bbd074387bd0e12f5bd0f35fe3ae325663cc3768f3dce5cf5bc74b84cbd3779c63d1223b63c63c814bc72c8d9ba558fcebdc23d163d9d43f83d561d833d4d2ab63c87d68abd47a7ea3c158c45bd214d153d435220bda83afd3c52a1783d45e566bdf279d4bb9382673ba08ba53b82263b3b6633fe3c0cde9ebc06fe38bad3ac2fbd36bd37bd756d703d2862333d5a2a213c6a67d63ced0e1fab2bf7e0558a282c4dc68a766a09f7a86de6a7568573124985f225977c3a7055965dfa6cff8fd9eb2943285598750601e3291baad72c8c608c279f30895b53fb15c80b2a217414ed1c8ef7b43ae21399d87ec978df5d09c83c77c7c47ff10e0d2b2b6b88478a80000f8599306e09b7accde6a316d177124906802db4ecaa705d0a0d3368ff8effebb903881718cc922ce20feeb84f41a958eaa11a51ab5ab765748dd296a33474c9a8d2baa4fe0275975a5daa695d0bc0e231c585167d');
INSERT INTO public.router_vectors VALUES ('afdb6f1a0e45b715-da0e79933b9ed517-1', '\x2fc73271a4f61f65966794748ac8348200c2e6993bbf341ecbec65763c2a3189', '\x846a62bdde1ca53d3d9b30bdf45470bdc5f36cbd4890173d454ec93dc932cc3d1fedbe3d7b5ff0bbf332d0bc2d5590bd05fb61bc1dd430bd980532bd3e99f8bdc35d73bd8b4a693bbb35523d7d0fad3d6909283d874a8fbcf7c442bd5066ac3d01d60dbd518854bcdc73183c9f201c3b3c39843c2b44b2bddde6813c782b8a3d2a348c3dffde75bd08e1093d4b60bdbbb2112d3c1705b3bdbcf1e73b5038133da490d9bcb94fe0bd0175a5bdb8624fbdbc5d593c761b1f3ca0c900bbfa66033e54bbc0bd25f6823dd23eb7bc90c8c6bc230e423d86f944bcae17643a046e23bc9bbb873d69a8c63ab2cca13c3c47043db479a7bda828f83c42b729bd1ba9ae3dffcf7fbdb9d6b23cbbea02bd5fe9953c2ee7b1bd93da643dd6fe3a3ddcb418bdb766eebb575f70bd12a8423dcf5286bcd7c088bb0163a4bb366474bcbe58adbd6709c33c7e7d3ebd0b5b68bd151ae83c3e38d53cd6e10dbd75e0393db543283dbb03603df3e90ebd9916f1bc2f5ae63ca356673c8a25eebb7457f33c9bf2013d82c89c3cec0cb0bd92259b3cfe019b3d31840e3d439fa73d7590ea3c1d78023d4ee33f3c24460ebcfef8133deb5fbdbc883a2e3c3e2e1bbcd0d639bd4ac2aabdfb34573d504af7bd01e1c23c9f6d723c3057933c58c46bbd5558603c743589bdc204dd3b00df013cc83f8dbd8957bebd5ce9eebc0b1692bc44b2ce3df52ed589850b0ebdbe539cbc717ea8bb6ccf61bd7f1af23cfcb74b3d55bd70bd0682dc3d09d94fbd20f1363c46d4e73c235649bbfb4a2d3cb1fc883d8220eb3a512005bd3e66763d2438973c96786d3d7db7ef394bf485bd282888bd19fe973d467cb03d2b7b9e3d4d559b3c7820c2bcff26e2bcd602233d3afa8f3b63ce2d3b00acddbc3172febb60c4243d7eaad6bc5666bbba68b782bc52337e3d5b161a3c1795553c72c6833daeaa283b42e44d3c1a37f2bc6268c3bc4fc3a03dd149ad3dff7fa9bc880baf3d7b35463c5819f6bb36130ebbc95cd3bd9b6dd0bb9be04d3dfd8501bd7a66afbdcc59a3bbf1fb86bdcd92f6bd2581f33c1a3f9ebd6d3914bdd2409d3d8c77a1bd8fc756b9abfe513d6db2c3bb9a37b03d169a42bdd66483bd442d9a3a7c54f13ca1fb75bc9f28a0bd79b9eb3d1b48f4bcc7eec93dcabb3e3ca8a08f3d0ce783bd76cbf8bc015c6e3b6cfc95bc93b1b43c6b348c3db8df803d472eb03cec219e3ab365db3cce20a3bc3aababbb394bfebbe3471dbdd6cb923d8ad0de0893dab2bced43923ccbd277bde598f33caf4e93bd3306173db439b33c9f5f3e3d4bfc2d3d2531ba3c23ffaebdf145d0bccae9b23ca2dc30bdcf2d023ce9b7543dff47d5bcf57f9dbd70f4123bb9b4123caf8741bde017b83cafbcfe3cdf37fbbc0bc89cbc6861723de8209f3ac8b50bbcc63286bdde70143c269565bc0c105fbdebc63dbd431b443d800859bc4798733cffe0483d9608163e4188553b81a3d43d84caacbbe4941a3c47e2523d953842bb4843c03dee92debdfe5c5ebd7984a3bd8ae6f83c38ec94bc1f0e81bd254dfc3b1158eabbd273bfbc8131c8bd9ad5843d2566433c6258e33c5a8bf13cbdbd16bdac9cb33d8740c73d608ce93c344b83bcc33589bcbb8ea0bcf7d539bd2ab361bcc650723d0582e7bcb5cd263c436410bd5d09bdbc4b84573c9727bfbdbc0fbc3d5a880fbcf1364f3c1ce6e23a1604813d443a1dbdf405203d852bc8bbd36bc43b8235bcbdd66708be0974663defb1f6bdbea6653bf6df30bd623acdbb41bd3a3d0b52f2bc731049bd8d3d28bd0d9478b208f3a5bc12723abd207885bbfbf7403d1064a73d102109bea54048bdb3b7b9bc92370bbd8b886f3d68aa933bc8b2cd3b8e1284bd73a7233d3d368a3ce2a0c83cd34ebdbc78ec3fbcec1a27bda87f1fbd690bb03c9b3f283d4c8628bc189177bd165780bd4db646bbb487523dc7d127bd606a4ebd3367babd0d91b43cc521f03d5d1ba43cac4d82bd5ba9e63dcc87ea3b1d2ffcbcd5e7623c9fe378bdc884133db45a9e3d0987ad3c164704bcc8578dbdab46573d58ada5bd8e1653bd1ff0bb3be6553b3df837e6ba94bc12bd5868983dd9ac773dfe22123ce6b0a53b1014b8bc59ea253c370e7fbcc4ad2bbdb87fe83b1138033dfdeb873cf090be3db44e13bde57c1fab0b7de0458ab8accdd78a366609a6ae4dc7a3568573120b85622d95783a42551e4db808f58fdbebb921285598554005eb3919a8c7668c40ac239f20954bd2f794884b2e254414c9168f573739a0529ad86ec5f8df5d1ac87473c7d479f55a0d2b0b798047ceb2a08f979ba84609a68ec7e7f3261550138947c82d9528b8425d0a0c31687f8efec9b503485718b76d89b1d33dc06386b6acbf9b172854aad2877fdcd36c2d64b6d343532f5f2b10e21568e6dda94792b889a17b146738');


--
-- Name: router_agents router_agents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_agents
    ADD CONSTRAINT router_agents_pkey PRIMARY KEY (name_key);


--
-- Name: router_answers router_answers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_answers
    ADD CONSTRAINT router_answers_pkey PRIMARY KEY (id);


--
-- Name: router_conversation_users router_conversation_users_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_conversation_users
    ADD CONSTRAINT router_conversation_users_pkey PRIMARY KEY (owner, id, user_digest);


--
-- Name: router_conversations router_conversations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_conversations
    ADD CONSTRAINT router_conversations_pkey PRIMARY KEY (owner, id);


--
-- Name: router_decisions router_decisions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_decisions
    ADD CONSTRAINT router_decisions_pkey PRIMARY KEY (id);


--
-- Name: router_erasure_state router_erasure_state_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_erasure_state
    ADD CONSTRAINT router_erasure_state_pkey PRIMARY KEY (id);


--
-- Name: router_erasures router_erasures_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_erasures
    ADD CONSTRAINT router_erasures_pkey PRIMARY KEY (version, subject);


--
-- Name: router_examples router_examples_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_examples
    ADD CONSTRAINT router_examples_pkey PRIMARY KEY (id);


--
-- Name: router_exchanges router_exchanges_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_exchanges
    ADD CONSTRAINT router_exchanges_pkey PRIMARY KEY (owner, id, "position");


--
-- Name: router_formats router_formats_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_formats
    ADD CONSTRAINT router_formats_pkey PRIMARY KEY (version);


--
-- Name: router_label_origins router_label_origins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_label_origins
    ADD CONSTRAINT router_label_origins_pkey PRIMARY KEY (label_id, subject);


--
-- Name: router_label_vectors router_label_vectors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_label_vectors
    ADD CONSTRAINT router_label_vectors_pkey PRIMARY KEY (label_id, encoder);


--
-- Name: router_label_versions router_label_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_label_versions
    ADD CONSTRAINT router_label_versions_pkey PRIMARY KEY (id);


--
-- Name: router_labels router_labels_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_labels
    ADD CONSTRAINT router_labels_pkey PRIMARY KEY (id);


--
-- Name: router_learning router_learning_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_learning
    ADD CONSTRAINT router_learning_pkey PRIMARY KEY (router);


--
-- Name: router_registry router_registry_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_registry
    ADD CONSTRAINT router_registry_pkey PRIMARY KEY (id);


--
-- Name: router_runs router_runs_key_digest_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_runs
    ADD CONSTRAINT router_runs_key_digest_key UNIQUE (key_digest);


--
-- Name: router_runs router_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_runs
    ADD CONSTRAINT router_runs_pkey PRIMARY KEY (id);


--
-- Name: router_vectors router_vectors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_vectors
    ADD CONSTRAINT router_vectors_pkey PRIMARY KEY (encoder, text_hash);


--
-- Name: router_conversation_users_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_conversation_users_by_user ON public.router_conversation_users USING btree (user_digest);


--
-- Name: router_conversations_by_chat; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_conversations_by_chat ON public.router_conversations USING btree (chat) WHERE (chat IS NOT NULL);


--
-- Name: router_conversations_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_conversations_by_expiry ON public.router_conversations USING btree (expires_at);


--
-- Name: router_decisions_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_decisions_by_time ON public.router_decisions USING btree (time_ms, id);


--
-- Name: router_decisions_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_decisions_by_user ON public.router_decisions USING btree (user_digest) WHERE (user_digest <> ''::text);


--
-- Name: router_decisions_in_conversation; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_decisions_in_conversation ON public.router_decisions USING btree (conversation_id, time_ms, id) WHERE (conversation_id <> ''::text);


--
-- Name: router_decisions_in_group; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_decisions_in_group ON public.router_decisions USING btree (key_tags, teams, owner, time_ms, id);


--
-- Name: router_decisions_of_request; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_decisions_of_request ON public.router_decisions USING btree (request_id, time_ms, id) WHERE (request_id <> id);


--
-- Name: router_erasures_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_erasures_by_time ON public.router_erasures USING btree (time_us);


--
-- Name: router_examples_by_agent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_examples_by_agent ON public.router_examples USING btree (name_key);


--
-- Name: router_label_origins_by_subject; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_label_origins_by_subject ON public.router_label_origins USING btree (subject);


--
-- Name: router_labels_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_labels_by_time ON public.router_labels USING btree (time_ms, id);


--
-- Name: router_labels_by_version; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_labels_by_version ON public.router_labels USING btree (version, id);


--
-- Name: router_runs_by_conversation; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_runs_by_conversation ON public.router_runs USING btree (owner, conversation_id);


--
-- Name: router_runs_by_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_runs_by_expiry ON public.router_runs USING btree (expires_at);


--
-- Name: router_runs_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_runs_by_user ON public.router_runs USING btree (user_digest);


--
-- Name: router_runs_to_cancel; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX router_runs_to_cancel ON public.router_runs USING btree (alive_until) WHERE (task_state = 'canceling'::text);


--
-- Name: router_conversation_users router_conversation_users_owner_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_conversation_users
    ADD CONSTRAINT router_conversation_users_owner_id_fkey FOREIGN KEY (owner, id) REFERENCES public.router_conversations(owner, id) ON DELETE CASCADE;


--
-- Name: router_exchanges router_exchanges_owner_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_exchanges
    ADD CONSTRAINT router_exchanges_owner_id_fkey FOREIGN KEY (owner, id) REFERENCES public.router_conversations(owner, id) ON DELETE CASCADE;


--
-- Name: router_label_origins router_label_origins_label_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_label_origins
    ADD CONSTRAINT router_label_origins_label_id_fkey FOREIGN KEY (label_id) REFERENCES public.router_labels(id) ON DELETE CASCADE;


--
-- Name: router_label_vectors router_label_vectors_label_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.router_label_vectors
    ADD CONSTRAINT router_label_vectors_label_id_fkey FOREIGN KEY (label_id) REFERENCES public.router_labels(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

