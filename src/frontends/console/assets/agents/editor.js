// The dialogs that add, change and delete an agent.

import { agentPath, call } from "../api.js";
import { button } from "../controls.js";
import { openDialog } from "../dialog.js";
import { el } from "../dom.js";
import { notice, toast } from "../notices.js";
import { ADDRESS, ADVANCED, BASIC, HEADERS, NAME, OAUTH2 } from "./fields.js";
import { AgentForm } from "./form.js";

/**
 * @typedef {import("../api.js").Agent} Agent
 * @typedef {(name?: string) => unknown} Changed Is told which agent to point out, if any.
 */

/**
 * @param {AgentForm} form
 * @returns {HTMLElement[]}
 */
function allFields(form) {
  const basic = form.section(BASIC);
  return [basic, el("details", {}, el("summary", {}, "More settings"), form.section(ADVANCED))];
}

/**
 * @param {AgentForm} form
 * @param {Changed} changed
 */
async function create(form, changed) {
  const { name } = await form.submit((body) => call("POST", "agents", { body }));
  toast(`Added ${name}`);
  changed(name);
}

/** @param {Changed} changed */
export function addAgent(changed) {
  const form = new AgentForm({});
  const submit = () => create(form, changed);
  openDialog({ title: "Add an agent", content: allFields(form), action: "Add", submit });
}

/** @param {Changed} changed */
export function addFromA2a(changed) {
  const form = new AgentForm({ protocol: "a2a" });
  const fields = [
    {
      ...ADDRESS,
      hint: "The router reads the agent's card for a name, a description and examples.",
    },
    { ...NAME, half: false, attributes: { placeholder: "From the card" } },
    { ...HEADERS, hint: "Name: value, one a line, if the agent needs any." },
    { ...OAUTH2, hint: "JSON, if the agent needs a token." },
  ];
  const submit = () => create(form, changed);
  openDialog({ title: "Add an A2A agent", content: form.section(fields), action: "Add", submit });
}

/**
 * Writes to an agent, unless someone else has changed it since it was listed.
 * @param {string} method
 * @param {Agent} agent
 * @param {object | undefined} body
 * @param {Changed} changed Is called on such a clash, so that a second attempt starts afresh.
 * @returns {Promise<?Agent>}
 */
export async function writeAgent(method, { name, revision }, body, changed) {
  try {
    return await call(method, agentPath(name), { body, revision });
  } catch (problem) {
    if (problem.status !== 412 && problem.status !== 404) throw problem;
    changed();
    throw new Error(`${name} was changed elsewhere, so nothing was saved. Open it and try again.`);
  }
}

/**
 * @param {Agent} agent
 * @param {Changed} changed
 */
export function editAgent(agent, changed) {
  const form = new AgentForm(agent);
  if (agent.source === "config") {
    const why = notice("accent", "This agent comes from the config file. Change it there.");
    openDialog({ title: agent.name, content: [why, allFields(form)] });
    return;
  }
  const remove = () =>
    deleteAgent(agent, changed, () => {
      dialog.close();
      changed();
    });
  const dialog = openDialog({
    title: `Edit ${agent.name}`,
    content: allFields(form),
    aside: button("Delete", remove, { class: "destructive" }),
    action: "Save",
    async submit() {
      await form.submit((body) => writeAgent("PUT", agent, body, changed));
      toast(`Saved ${agent.name}`);
      changed(agent.name);
    },
  });
}

/**
 * @param {Agent} agent
 * @param {Changed} changed
 * @param {() => void} deleted
 */
function deleteAgent(agent, changed, deleted) {
  openDialog({
    title: `Delete ${agent.name}?`,
    content: el("p", {}, "Its examples and secrets go with it. To keep them, disable it instead."),
    action: "Delete agent",
    destructive: true,
    async submit() {
      await writeAgent("DELETE", agent, undefined, changed);
      toast(`Deleted ${agent.name}`);
      deleted();
    },
  });
}
