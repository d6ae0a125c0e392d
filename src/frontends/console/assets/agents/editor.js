// The dialogs that add, change and delete an agent.

import { agentPath, call, parseExactJson } from "../api.js";
import { button, disclosure } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el } from "../dom.js";
import { readOnlyReason } from "../identity.js";
import { notice, toast } from "../notices.js";
import { ADDRESS, ADVANCED, BASIC, HEADERS, NAME, OAUTH2, TAGS } from "./fields.js";
import { AgentForm } from "./form.js";
import { generatedExamples } from "./generated.js";

/**
 * @typedef {import("../api.js").Agent} Agent
 * @typedef {(name?: string) => unknown} Changed Is told which agent to point out, if any.
 */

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
 * @param {{body?: object, signal?: AbortSignal}} options
 * @param {() => Promise<string>} onConflict Returns the message to fail with.
 * @returns {Promise<?Agent>}
 */
export async function writeAgent(method, { name, revision }, options, onConflict) {
  try {
    return await call(method, agentPath(name), { ...options, revision, parse: parseExactJson });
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

  /** @returns {Promise<{label: string, theirs: string}[]>} The fields that both sides changed. */
  async function reload() {
    changed();
    agent = await call("GET", agentPath(name), { parse: parseExactJson }).catch((problem) => {
      if (problem.status !== 404) throw problem;
      return null;
    });
    return agent ? form.rebase(agent) : [];
  }

  async function onSaveConflict() {
    const conflicts = await reload();
    if (!agent) return `${name} was deleted elsewhere. Save again to add it back.`;
    return [
      `${name} was changed elsewhere, so nothing was saved.`,
      "The form now has those changes and yours. Save again to store it.",
      ...conflicts.map(({ label, theirs }) => `Your ${label} will replace “${theirs}”.`),
    ].join(" ");
  }

  async function onDeleteConflict() {
    await reload();
    return agent
      ? `${name} was changed elsewhere, so it was not deleted. Cancel to see the changes.`
      : `${name} has already been deleted.`;
  }

  /** @param {string[]} examples */
  async function keep(examples) {
    try {
      await call("POST", `${agentPath(name)}/examples`, { body: { examples } });
      await reload();
      generated.remove();
      toast(`Added the generated examples to ${name}`);
    } catch (error) {
      toast(error.message);
    }
  }

  const generated = generatedExamples(listed, keep);
  const remove = () =>
    confirmDelete(name, async () => {
      if (agent) await writeAgent("DELETE", agent, {}, onDeleteConflict);
      toast(`Deleted ${name}`);
      dialog.close();
      changed();
    });
  const dialog = openDialog({
    title: `Edit ${name}`,
    content: allFields(form, generated),
    aside: button("Delete", remove, { class: "destructive" }),
    action: "Save",
    submit(signal) {
      if (!agent) return create(form, changed, signal);
      const write = (body) => writeAgent("PUT", agent, { body, signal }, onSaveConflict);
      return save(form, write, "Saved", changed);
    },
  });
}

/**
 * @param {string} name
 * @param {() => Promise<void>} submit
 */
function confirmDelete(name, submit) {
  openDialog({
    title: `Delete ${name}?`,
    content: el("p", {}, "Its examples and secrets go with it. To keep them, disable it instead."),
    action: "Delete agent",
    destructive: true,
    submit,
  });
}
