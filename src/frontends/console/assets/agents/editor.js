// The dialogs that add, change and delete an agent.

import { agentPath, call, parseExactJson } from "../api.js";
import { button, disclosure } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el } from "../dom.js";
import { asText, count } from "../format.js";
import { readOnlyReason } from "../identity.js";
import { fetchLabelPage } from "../labels.js";
import { notice, toast } from "../notices.js";
import { ADDRESS, ADVANCED, BASIC, HEADERS, NAME, OAUTH2, TAGS } from "./fields.js";
import { AgentForm } from "./form.js";
import { generatedExamples } from "./generated.js";

/**
 * @typedef {import("../api.js").Agent} Agent
 * @typedef {(name?: string) => unknown} Changed Is told which agent to point out, if any.
 */

/** How many corrections the confirmation of a delete quotes. */
const QUOTED = 5;

/**
 * @param {AgentForm} form
 * @param {import("../dom.js").Child} [generated]
 * @returns {import("../dom.js").Child[]}
 */
function allFields(form, generated) {
  return [form.section(BASIC), generated, disclosure("More settings", form.section(ADVANCED))];
}

/**
 * Saves the form, and reports the result with any warnings.
 * @param {AgentForm} form
 * @param {(body: object) => Promise<Agent>} write
 * @param {string} verb
 * @param {Changed} changed
 */
async function save(form, write, verb, changed) {
  try {
    const { name, warnings = [] } = await form.submit(write);
    toast([`${verb} ${name}`, ...warnings].join(". "));
    changed(name);
  } catch (error) {
    // The router may have stored the agent just before the user cancelled.
    if (error.name === "AbortError") changed();
    throw error;
  }
}

/**
 * @param {AgentForm} form
 * @param {Changed} changed
 * @param {AbortSignal} signal
 */
function create(form, changed, signal) {
  return save(form, (body) => call("POST", "agents", { body, signal }), "Added", changed);
}

/**
 * @param {?string[]} keyTags
 * @param {Changed} changed
 */
export function addAgent(keyTags, changed) {
  const form = new AgentForm({ tags: keyTags ?? undefined });
  const submit = (signal) => create(form, changed, signal);
  openDialog({ title: "Add an agent", content: allFields(form), action: "Add", submit });
}

/**
 * @param {?string[]} keyTags
 * @param {Changed} changed
 */
export function addFromA2a(keyTags, changed) {
  const form = new AgentForm({ protocol: "a2a", tags: keyTags ?? undefined });
  const fields = [
    {
      ...ADDRESS,
      hint: "The router reads the agent's card for a name, a description and examples.",
    },
    { ...NAME, half: false, attributes: { placeholder: "From the card" } },
    { ...TAGS, half: false },
    { ...HEADERS, hint: "Name: value, one a line, if the agent needs any." },
    { ...OAUTH2, hint: "JSON, if the agent needs a token." },
  ];
  const submit = (signal) => create(form, changed, signal);
  openDialog({ title: "Add an A2A agent", content: form.section(fields), action: "Add", submit });
}

/**
 * Writes to an agent, unless someone else has changed it since it was read.
 * @param {string} method
 * @param {Agent} agent
 * @param {{body?: object, signal?: AbortSignal, part?: string}} options `part` extends the path.
 * @param {() => Promise<string>} onConflict Returns the message to fail with.
 * @returns {Promise<?Agent>}
 */
export async function writeAgent(method, { name, revision }, { part = "", ...rest }, onConflict) {
  try {
    return await call(method, agentPath(name) + part, { ...rest, revision, parse: parseExactJson });
  } catch (problem) {
    if (problem.status !== 412 && problem.status !== 404) throw problem;
    throw new Error(await onConflict());
  }
}

/**
 * @param {Agent} listed
 * @param {?string[]} keyTags
 * @param {Changed} changed
 */
export function editAgent(listed, keyTags, changed) {
  const { name } = listed;
  const reason = readOnlyReason(listed, keyTags);
  const form = new AgentForm(listed, Boolean(reason));
  if (reason) {
    const content = [notice("accent", reason), allFields(form, generatedExamples(listed))];
    openDialog({ title: name, content });
    return;
  }
  /** @type {?Agent} The version that the form is based on, or null once it has been deleted. */
  let agent = listed;

  /**
   * The only way in which the form moves to another version, so that it never does so in silence.
   * @param {?Agent} stored
   * @returns {string[]} Lines that say what saving the form would now lose.
   */
  function adopt(stored) {
    agent = stored;
    changed();
    const losses = stored ? form.rebase(stored) : [];
    return losses.length > 0 ? ["If you save now:", ...losses] : [];
  }

  async function onConflict() {
    const path = agentPath(name);
    const stored = await call("GET", path, { parse: parseExactJson }).catch((problem) => {
      if (problem.status !== 404) throw problem;
      return null;
    });
    const cause = stored
      ? "was changed elsewhere, so nothing was done. The form now has those changes and yours."
      : "was deleted elsewhere. Save to add it back.";
    return [`${name} ${cause}`, ...adopt(stored)].join("\n");
  }

  /** @param {string[]} examples */
  async function keep(examples) {
    const options = { part: "/examples", body: { examples } };
    const losses = adopt(await writeAgent("POST", agent ?? listed, options, onConflict));
    generated.remove();
    toast(`Added the generated examples to ${name}`);
    return losses.length > 0 && notice("warn", losses.join("\n"));
  }

  async function remove() {
    const corrections = await fetchLabelPage({ agent: name, source: "feedback" }, QUOTED).catch(
      async (problem) => {
        throw problem.status === 404 ? new Error(await onConflict()) : problem;
      },
    );
    // A refusal is shown in the editor, beside the changes that caused it.
    confirmDelete(name, corrections, () =>
      dialog.attempt(async () => {
        await writeAgent("DELETE", agent ?? listed, {}, onConflict);
        toast(`Deleted ${name}`);
        dialog.close();
        changed();
      }),
    );
  }

  const generated = generatedExamples(listed, (examples) => dialog.attempt(() => keep(examples)));
  const dialog = openDialog({
    title: `Edit ${name}`,
    content: allFields(form, generated),
    aside: button("Delete", () => dialog.attempt(remove), { class: "destructive" }),
    action: "Save",
    submit(signal) {
      if (!agent) return create(form, changed, signal);
      const write = (body) => writeAgent("PUT", agent, { body, signal }, onConflict);
      return save(form, write, "Saved", changed);
    },
  });
}

/**
 * @param {string} name
 * @param {{labels: import("../labels.js").Label[], corrections: number}} page Those that name it.
 * @param {() => Promise<void>} submit
 */
function confirmDelete(name, { labels, corrections }, submit) {
  const quote = ({ input }) => el("li.clamped", { dir: "auto" }, el("q", {}, asText(input)));
  const quotes = labels.map(quote);
  const rest = corrections - quotes.length;
  const counted = count(corrections, "correction");
  const lost = notice(
    "warn",
    el("p", {}, `This also deletes ${counted} for ${name}.`),
    quotes.length > 0 && el("ul", {}, quotes, rest > 0 && el("li", {}, `and ${rest} more`)),
  );
  openDialog({
    title: `Delete ${name}?`,
    content: [
      el("p", {}, "Its examples and secrets go with it. To keep them, disable it instead."),
      corrections > 0 && lost,
    ],
    action: corrections > 0 ? `Delete agent and ${counted}` : "Delete agent",
    destructive: true,
    submit,
  });
}
