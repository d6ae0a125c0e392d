// The controls for a set of an agent's fields, and the record that they come to.

import { Problem } from "../api.js";
import { field, select } from "../controls.js";
import { el } from "../dom.js";

/**
 * @typedef {import("./fields.js").Field} Field
 * @typedef {{spec: Field, control: HTMLElement, element: HTMLElement, first: string}} Entry
 */

/**
 * Every difference counts, because a secret reads the same whether or not it has been changed.
 * @param {Entry} entry
 * @returns {string | undefined} What saving the form would lose of this field.
 */
function loss({ spec: { label }, control: { value }, element, first }) {
  if (element.hidden && (value || first)) {
    return `${label} “${value || first}” will be dropped, as this protocol does not take it.`;
  }
  if (value === first) return undefined;
  const secret = first.includes("<redacted>") ? ", whose secret may just have been changed" : "";
  return `Your ${label} will replace ${first ? `“${first}”` : "an empty value"}${secret}.`;
}

/** The form of one agent. */
export class AgentForm {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  #agent;
  #readOnly;

  /**
   * @param {Partial<import("../api.js").Agent>} agent What the form starts from.
   * @param {boolean} [readOnly]
   */
  constructor(agent, readOnly = false) {
    this.#agent = agent;
    this.#readOnly = readOnly;
  }

  /**
   * @param {Field[]} specs
   * @returns {HTMLElement} Their controls, which are from now on part of the form.
   */
  section(specs) {
    const elements = specs.map((spec) => this.#add(spec));
    this.#showProtocol();
    return el("div.fields", { onchange: () => this.#showProtocol() }, elements);
  }

  /**
   * Hands the record to `write`. If that is refused, the first field at fault gets the focus.
   * @param {(record: object) => Promise<any>} write
   * @returns {Promise<any>}
   */
  async submit(write) {
    for (const { control } of this.#entries.values()) control.ariaInvalid = null;
    try {
      return await write(this.#record());
    } catch (error) {
      const faulty = (error.errors ?? []).map(({ field }) => field.split(/[.[]/)[0]);
      const controls = faulty.flatMap((name) => this.#entries.get(name)?.control ?? []);
      for (const control of controls) {
        control.ariaInvalid = "true";
        control.closest("details")?.setAttribute("open", "");
      }
      controls[0]?.focus();
      throw error;
    }
  }

  /**
   * Starts from a newer version of the agent. Edited controls keep their text, and the others
   * take the new values.
   * @param {import("../api.js").Agent} agent
   * @returns {string[]} A sentence for each value, stored or typed, that saving would now lose.
   */
  rebase(agent) {
    this.#agent = agent;
    for (const entry of this.#entries.values()) {
      const { control, first } = entry;
      const typed = control.value;
      this.#load(entry);
      if (typed !== first) control.value = typed;
    }
    this.#showProtocol();
    return [...this.#entries.values()].flatMap((entry) => loss(entry) ?? []);
  }

  /** @param {Entry} entry Its control gets the agent's value. */
  #load(entry) {
    const { name, options = {}, write = String } = entry.spec;
    const value = this.#agent[name];
    entry.control.value = value == null ? (Object.keys(options)[0] ?? "") : write(value);
    entry.first = entry.control.value;
  }

  /**
   * @param {Field} spec
   * @returns {HTMLElement}
   */
  #add(spec) {
    const { name, options, attributes = {} } = spec;
    const control = options
      ? select(options)
      : el(attributes.rows ? "textarea" : "input", attributes);
    control.dataset.field = name;
    // The API has no renaming.
    if (this.#readOnly || (name === "name" && this.#agent.name)) {
      control[options ? "disabled" : "readOnly"] = true;
    }
    const element = field(spec.label, control, spec.hint);
    element.classList.toggle("half", Boolean(spec.half));
    this.#entries.set(name, { spec, control, element });
    this.#load(this.#entries.get(name));
    return element;
  }

  /** Hides the fields that the chosen protocol does not take. */
  #showProtocol() {
    const protocol = this.#entries.get("protocol")?.control.value;
    for (const { spec, element } of this.#entries.values()) {
      element.hidden = spec.protocols?.includes(protocol) === false;
    }
  }

  /** @returns {object} A field that was not touched, or has no control, keeps its exact value. */
  #record() {
    const record = { ...this.#agent };
    for (const [name, { spec, control, element, first }] of this.#entries) {
      const text = control.value.trim();
      if (!element.hidden && control.value === first) continue;
      try {
        const { read = String } = spec;
        record[name] = element.hidden || text === "" ? undefined : read(text, record[name]);
      } catch ({ message }) {
        throw new Problem({ status: 422, detail: `${name} ${message}`, errors: [{ field: name }] });
      }
    }
    return record;
  }
}
