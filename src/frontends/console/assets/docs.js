// @ts-check
// Shows the router's OpenAPI description in Swagger UI, which `docs.html` has already loaded.

/**
 * @typedef {object} SwaggerUiOptions The options of Swagger UI that this page sets.
 * @property {string} dom_id The selector of the element to render into.
 * @property {object} spec The OpenAPI description.
 * @property {boolean} deepLinking Whether the URL's fragment names the open operation.
 * @property {boolean} queryConfigEnabled Whether the query string may override these options.
 * @property {null} validatorUrl Null turns off the badge, which an online validator would draw.
 */

const { SwaggerUIBundle } =
  /** @type {typeof window & {SwaggerUIBundle: (options: SwaggerUiOptions) => void}} */ (window);

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** Swagger UI selects its dark theme by a class, and not by the system's preference. */
function applyColorScheme() {
  document.documentElement.classList.toggle("dark-mode", darkScheme.matches);
}

/** @returns {Promise<object>} The description, with this router as its only server. */
async function loadDescription() {
  const response = await fetch("openapi.json");
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  // The description's own server is `/`, so "Try it out" would leave out a proxy's path prefix.
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  return { ...(await response.json()), servers: [{ url }] };
}

applyColorScheme();
darkScheme.addEventListener("change", applyColorScheme);

try {
  SwaggerUIBundle({
    dom_id: "#reference",
    spec: await loadDescription(),
    deepLinking: true,
    queryConfigEnabled: false,
    validatorUrl: null,
  });
} catch (error) {
  document.querySelector("#reference")?.append(`Cannot show the API reference: ${error}`);
}
